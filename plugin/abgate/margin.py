"""How much worse than the control a variant may be."""

from dataclasses import dataclass
from math import isfinite

from abgate.errors import InputError


@dataclass(frozen=True)
class Margin:
    """`size` is a share of the control's mean if `relative`, and otherwise in the metric's own units."""

    size: float
    relative: bool

    @classmethod
    def parse(cls, given: float | str) -> "Margin":
        """From `5%` or `0.05`. Raises InputError."""
        text = str(given).strip()
        relative = text.endswith("%")
        try:
            size = float(text.removesuffix("%"))
        except ValueError:
            size = -1
        if not isfinite(size) or size < 0 or (relative and size >= 100):
            raise InputError(
                f"{text[:40]!r} is not a margin; give a share of the control's mean below 100%, such as 5%, "
                "or a number in the metric's own units, such as 0.05"
            )
        return cls(size / 100 if relative else size, relative)

    def why_too_wide(self, rate: str) -> str:
        """The error message for an absolute margin of 1 or more on a rate."""
        return f"{rate} lies between 0 and 1, so anything is within {self}; give one such as 5% or 0.05"

    def __str__(self) -> str:
        return f"{self.size * 100:g}%" if self.relative else f"{self.size:g}"
