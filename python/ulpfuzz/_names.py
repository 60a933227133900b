"""Errors for names that people mistype."""

import difflib
from collections.abc import Collection

from ._errors import InputError


def require_among(what: str, typed: object, valid: Collection[str]) -> str:
    if isinstance(typed, str) and typed in valid:
        return typed
    nearest = difflib.get_close_matches(str(typed).lower(), valid, 1)
    hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
    raise InputError(f"unknown {what} {typed!r}{hint} (there are: {', '.join(valid) or 'none'})")
