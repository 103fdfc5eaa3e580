"""The error that users see, and the formatting that its messages share."""

from collections.abc import Collection, Iterable, Sequence
lazy from difflib import get_close_matches


class InputError(ValueError):
    """Invalid input.

    Args:
        source: The file, flag or sample.
        location: The line, key or record within it. May be empty.
        message: The actual and expected values, and the fix if there is one.
    """

    def __init__(self, source: object, location: str, message: str) -> None:
        # All arguments go to the base class, so that the error survives pickling.
        super().__init__(str(source), location, message)

    def __str__(self) -> str:
        return ": ".join(part for part in self.args if part)


def format_truncated_list(names: Sequence[object], max_count: int = 5) -> str:
    """Join the first ``max_count`` names, and count the rest.

    >>> format_truncated_list("abcd", max_count=2)
    'a, b and 2 more'
    """
    text = ", ".join(map(str, names[:max_count]))
    return f"{text} and {len(names) - max_count} more" if len(names) > max_count else text


def format_count(count: int, noun: str) -> str:
    """Put ``count`` before a noun that has a regular plural.

    >>> format_count(1, "mask"), format_count(2, "mask")
    ('1 mask', '2 masks')
    """
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def find_closest_name(name: str, known_names: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the known name with a similarity of at least ``cutoff``, ignoring letter case."""
    by_lowercase = {known_name.lower(): known_name for known_name in known_names}
    matches = get_close_matches(name.lower(), by_lowercase, n=1, cutoff=cutoff)
    return by_lowercase[matches[0]] if matches else None


def format_unknown_name(kind: str, name: str, known_names: Iterable[str]) -> str:
    """Return the message for a name that is not among ``known_names``.

    >>> format_unknown_name("key", "sufix", ["path", "suffix"])
    "unknown key 'sufix'; did you mean 'suffix'? (known: path, suffix)"
    """
    names = list(known_names)
    closest_name = find_closest_name(name, names)
    hint = f"; did you mean {closest_name!r}?" if closest_name else ""
    return f"unknown {kind} {name!r}{hint} (known: {format_truncated_list(names, 30) or 'none'})"


def check_known_names(
    kind: str, names: Iterable[str], known: Collection[str], source: object, location: str = ""
) -> None:
    """Raise InputError for the first of ``names`` that is not among ``known``."""
    for name in names:
        if name not in known:
            raise InputError(source, location, format_unknown_name(kind, name, known))
