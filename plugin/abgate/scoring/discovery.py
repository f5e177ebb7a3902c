"""Finding the scorer that a config names: built in, installed, or `module:function`."""

import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from xxhash import xxh3_64_hexdigest

from abgate.errors import InputError, suggest
from abgate.scoring.builtin import BUILT_IN
from abgate.scoring.isolation import describe_error
from abgate.scoring.protocol import Scorer

ENTRY_POINTS = "abgate.scorers"


def find_scorer(name: str, folder: Path) -> Scorer:
    if name in BUILT_IN:
        return BUILT_IN[name]
    try:
        found = _from_module(name, folder) if ":" in name else _installed(name)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"the scorer {name!r} cannot be loaded: {describe_error(error)}") from None
    if isinstance(found, Scorer):
        return found
    if not callable(found):
        raise InputError(f"the scorer {name!r} is not a function")
    return Scorer(name, found)


def source_file(scorer: Scorer) -> Path | None:
    """A built-in scorer has none, so that an upgrade keeps its evidence."""
    file = getattr(sys.modules.get(scorer.function.__module__), "__file__", None)
    return Path(file) if file and BUILT_IN.get(scorer.name) is not scorer and Path(file).is_file() else None


def source_digest(file: Path | None) -> str:
    """Changes when a scorer's file does."""
    return xxh3_64_hexdigest(file.read_bytes().replace(b"\r\n", b"\n")) if file else ""


def _installed(name: str) -> object:
    from importlib.metadata import entry_points

    installed = entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        raise InputError(f"unknown scorer {name!r}; {suggest(name, [*BUILT_IN, *installed.names])}")
    return installed[name].load()


def _from_module(name: str, folder: Path) -> object:
    module_name, _, attribute = name.partition(":")
    module = _import(module_name.removesuffix(".py").replace("/", "."), folder)
    if not hasattr(module, attribute):
        known = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise InputError(f"{module_name} has no scorer {attribute!r}; {suggest(attribute, known)}")
    return getattr(module, attribute)


def _import(name: str, folder: Path) -> ModuleType:
    """Import a module from the config's folder, or else from wherever Python finds it."""
    *packages, last = name.split(".")
    PathFinder.invalidate_caches()
    found = PathFinder.find_spec(last, [str(folder.joinpath(*packages).absolute())])
    sys.path.insert(0, str(folder))  # while it loads, a module may import its neighbours
    try:
        if found is None or found.origin is None:
            return import_module(name)
        return _load(Path(found.origin), ".".join(packages))
    finally:
        sys.path.remove(str(folder))


def _load(file: Path, package: str) -> ModuleType:
    # Named for its place and content: two configs' `scorers.py` stay apart, and an edit takes effect.
    source = file.read_bytes()
    name = f"{package}.abgate_scorers_{xxh3_64_hexdigest(bytes(file) + source)}".lstrip(".")
    if name not in sys.modules:
        spec = spec_from_file_location(name, file)
        assert spec is not None
        sys.modules[name] = module = module_from_spec(spec)
        try:
            exec(compile(source, file, "exec"), vars(module))  # cached bytecode can miss a quick edit
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
