"""The context that every template gets: the signed-in person, and the form as it was submitted."""

from dataclasses import dataclass, field

from multidict import MultiDict

from abgate.admin.roles import Person


@dataclass(frozen=True)
class Form:
    """A form that came back, after a refusal or a new sign-in. It is empty when a page is first opened."""

    typed: MultiDict[str] = field(default_factory=MultiDict)
    problems: dict[str, str] = field(default_factory=dict)  # by the name of their field
    notice: str = ""  # about the form as a whole

    def value(self, name: str, initial: object = "") -> object:
        return self.typed.get(name, "") if self.typed else initial


@dataclass(frozen=True)
class Visit:
    person: Person
    csrf: str | None  # None with a Bearer token
    form: Form = field(default_factory=Form)

    def context(self) -> dict[str, object]:
        return {"person": self.person, "may": self.person.may, "csrf": self.csrf, "form": self.form}
