"""The end of a message about a misspelt name."""

from collections.abc import Iterable

_LISTED_AT_MOST = 16


def nearest(word: str, known: Iterable[str]) -> str | None:
    import difflib

    by_lower_case = {name.lower(): name for name in known}
    return next((by_lower_case[name] for name in difflib.get_close_matches(word.lower(), by_lower_case, n=1)), None)


def suggestion(word: str, known: Iterable[str]) -> str:
    """The nearest known name as a question, or else the known names; ready to append to a message."""
    names = list(dict.fromkeys(known))
    if found := nearest(word, names):
        return f"; did you mean {found!r}?"
    if not names:
        return ""
    return f"; known: {', '.join(names[:_LISTED_AT_MOST])}" + (", ..." if names[_LISTED_AT_MOST:] else "")
