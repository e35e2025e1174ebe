"""The one error that users are meant to see, and the wording shared by its messages."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_MAX_LISTED = 8


class InputError(ValueError):
    """Bad data or settings. The message names the cause and the remedy, and needs no traceback."""


class MissingExtra(InputError, ImportError):
    """An optional dependency is not installed."""


@contextmanager
def needs_extra(extra: str, package: str) -> Iterator[None]:
    """Turn a failure to import `package` into advice on what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        raise MissingExtra(
            f"This needs {package}, which is in nmfspark's extra {extra!r}. "
            f'In the checkout, run: pip install ".[{extra}]"'
        ) from None


def quoted_list(names: Iterable[object], most: int = _MAX_LISTED) -> str:
    """Quote names for a message, counting those that would make it too long."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def in_words(names: Iterable[str], most: int = 5) -> str:
    shown = list(names)
    if len(shown) > most:
        shown[most:] = [f"{len(shown) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def unknown_name(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, suggesting the nearest."""
    by_lower_case = {choice.lower(): choice for choice in known}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    if nearest:
        return InputError(f"Unknown {kind} {name!r}. Did you mean {by_lower_case[nearest[0]]!r}?")
    return InputError(
        f"Unknown {kind} {name!r}. Choose from {quoted_list(by_lower_case.values(), 40)}."
    )
