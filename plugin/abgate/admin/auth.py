"""The admins' tokens, and who holds them."""

import os
from contextlib import suppress
from hmac import compare_digest
from pathlib import Path
from secrets import token_urlsafe
from tempfile import NamedTemporaryFile

from abgate.admin.roles import Person
from abgate.config.external import is_postgres
from abgate.config.load import Config
from abgate.errors import InputError


class Tokens:
    """The named admins' tokens, and the admin token, which is that of the operator named admin."""

    def __init__(self, config: Config) -> None:
        self._generated = ""
        self.admin_token(config)

    def admin_token(self, config: Config) -> str:
        """The config's, else the environment's, else one that is generated once into a file."""
        if given := configured_token(config):
            return given
        self._generated = self._generated or _read_or_generate(token_file(config))
        return self._generated

    def people(self, config: Config) -> dict[str, Person]:
        """Every admin, by token."""
        named = {each.token: Person(each.name, each.role) for each in config.experiments.admins if each.token}
        return {self.admin_token(config): Person("admin", "operator"), **named}

    def holder(self, presented: str, config: Config) -> Person | None:
        people = self.people(config).items()
        return next((person for token, person in people if matches(presented, token)), None)


def configured_token(config: Config) -> str | None:
    experiments = config.settings.ai.experiments
    return (
        (experiments and experiments.admin_token) or os.environ.get("ABGATE_ADMIN_TOKEN", "").strip() or None
    )


def token_file(config: Config) -> Path:
    store = config.experiments.store
    return (config.folder if is_postgres(store) else Path(store).parent) / "abgate.token"


def matches(presented: str, token: str | None) -> bool:
    return bool(token) and compare_digest(
        presented.encode(errors="surrogatepass"), (token or "").encode(errors="surrogatepass")
    )


def _read_or_generate(path: Path) -> str:
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            # Only its owner can read a temporary file. Linking is atomic, so racing workers get one token.
            with NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
                print(token_urlsafe(32), file=draft, flush=True)
                os.link(draft.name, path)
        token = path.read_text().strip()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; set ABGATE_ADMIN_TOKEN instead") from None
    if not token:
        raise InputError(f"{path} is empty; delete it, and a new admin token is generated")
    return token
