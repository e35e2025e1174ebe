"""Keep credentials that a user typed in free text, such as `--where`, out of tables and messages.

Only a credential that can be recognised is found: by its URL, its name, or the function it goes to.
"""

import hashlib
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from nmfspark.locations import redact

_HIDDEN = "***"
_QUOTED = r""""(?:[^"\\]|\\.|"")*"|'(?:[^'\\]|\\.|'')*'"""
_NAME = r"(?:pass(?:word|wd|phrase)|pwd|secret|token|credential|(?:api|access|account)_?key)\w*`?"
_OPERATOR = r"(?:[<=>!]+|(?:not\s+)?(?:[ir]?like|in)\b)"
_NAMED = re.compile(
    rf"{_NAME}\s*{_OPERATOR}[\s(]*((?:{_QUOTED})(?:\s*,\s*(?:{_QUOTED}))*)"  # token = 'x'
    rf"|({_QUOTED})\s*[<=>!]+\s*[\w.`]*?{_NAME}",  # 'x' = token
    re.IGNORECASE,
)
_IN_TEXT = re.compile(rf"""{_NAME}=([^\s;&'"]+)""", re.IGNORECASE)  # 'Server=db;Password=x'
_CIPHER = re.compile(r"aes_(?:en|de)crypt\s*\(", re.IGNORECASE)


def without_credentials(text: str, typed: str | None = None) -> str:
    """`text` without those in its URLs, nor any that the user `typed` and `text` may quote."""
    text = redact(text)
    for secret in sorted(_secrets_in(typed or ""), key=len, reverse=True):
        text = re.sub(rf"(?:(?<!\w)|(?<=0x)){re.escape(secret)}(?!\w)", _HIDDEN, text)
    return text


@lru_cache
def recorded(typed: str) -> str:
    """`typed` as it may be stored. If a part is left out, a digest still tells two texts apart."""

    def hidden(quoted: re.Match[str]) -> str:
        return quoted[0][0] + without_credentials(quoted[0][1:-1], typed) + quoted[0][-1]

    shown = redact(re.sub(_QUOTED, hidden, typed))
    if shown == typed:
        return typed
    # A slow hash, so that a password cannot be found by trying many.
    digest = hashlib.pbkdf2_hmac("sha256", typed.encode(), b"nmfspark", 600_000, dklen=6)
    return f"{shown} /* {digest.hex()} */"


def _secrets_in(sql: str) -> set[str]:
    places = [left or right for left, right in _NAMED.findall(sql)]
    places += [_arguments(sql[call.end() :]) for call in _CIPHER.finditer(sql)]
    found = {quoted[1:-1] for place in places for quoted in re.findall(_QUOTED, place)}
    found.update(_IN_TEXT.findall(" ".join(re.findall(_QUOTED, sql))))
    return found - {"", _HIDDEN}


def _arguments(rest: str) -> str:
    """The text up to the bracket that closes a call."""
    depth = 1
    for token in re.finditer(rf"{_QUOTED}|[()]", rest):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if not depth:
            return rest[: token.start()]
    return rest


def recorded_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Each setting that is text, as it may be stored."""
    return {name: recorded(v) if isinstance(v, str) else v for name, v in settings.items()}
