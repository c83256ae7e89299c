"""The end of a message about a misspelt name."""

from collections.abc import Iterable

_LISTED_AT_MOST = 16


def suggestion(word: str, known: Iterable[str]) -> str:
    """The nearest known name as a question, or else the known names; ready to append to a message."""
    import difflib

    by_lower_case = {name.lower(): name for name in known}
    if nearest := difflib.get_close_matches(word.lower(), by_lower_case, n=1):
        return f"; did you mean {by_lower_case[nearest[0]]!r}?"
    if not by_lower_case:
        return ""
    names = list(by_lower_case.values())
    return f"; known: {', '.join(names[:_LISTED_AT_MOST])}" + (", ..." if names[_LISTED_AT_MOST:] else "")
