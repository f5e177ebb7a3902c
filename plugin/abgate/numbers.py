"""Numbers as people read them, the same in the terminal and on a page. What is unknown is a dash, never 0."""

UNKNOWN = "-"


def count(value: int | None, noun: str = "") -> str:
    """1,204; or with a noun that takes an s, 1 case and 2 cases."""
    if value is None:
        return UNKNOWN
    return f"{value:,} {noun}{'' if value == 1 else 's'}" if noun else f"{value:,}"


def percent(share: float | None, digits: int = 1) -> str:
    """A share above 0 is never rounded to 0%, nor one below 1 to 100%."""
    if share is None:
        return UNKNOWN
    step = 10 ** -(digits + 2)
    return f"{min(max(share, step), 1 - step) if 0 < share < 1 else share:.{digits}%}"


def points(change: float | None) -> str:
    """A difference between two shares, in percentage points."""
    if change is None:
        return UNKNOWN
    return f"{change * 100:+.1f}" if abs(change) >= 0.0005 else number(change * 100, signed=True)


def number(value: float | None, *, signed: bool = False, digits: int = 3) -> str:
    if value is None:
        return UNKNOWN
    sign = "+" if signed and value else ""
    is_whole = 10**digits - 0.5 <= abs(value) < 1e15
    return f"{value:{sign},.0f}" if is_whole else f"{value:{sign},.{digits}g}"


def money(usd: float | None) -> str:
    if usd is None:
        return UNKNOWN
    digits = 2 if usd == 0 or abs(usd) >= 0.1 else 4 if abs(usd) >= 0.001 else 6
    return "<$0.000001" if 0 < usd < 1e-6 else f"${usd:,.{digits}f}"


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return UNKNOWN
    return f"{number(milliseconds)} ms" if milliseconds < 999.5 else f"{number(milliseconds / 1000)} s"


def share(value: float) -> str:
    """A share that someone set, such as an exposure: 10%, 12.5%."""
    return f"{value * 100:.4g}%"


def signed_money(usd: float | None) -> str:
    return UNKNOWN if usd is None else ("-" if usd < 0 else "+") + money(abs(usd))
