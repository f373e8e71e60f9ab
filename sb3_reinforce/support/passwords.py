"""Keeps the password of a database out of files and messages."""

import re
from collections.abc import Iterable

# After the user's name and up to the last @, unless that is a port; or an option, as in ?password=...
PASSWORD = re.compile(r"://[^:/]*:(?!\d+[/?])(?P<login>.+)@|(?i:password|passwd|pwd)(?:=|%3D)(?P<option>[^&]+)")


def without_password(url: str) -> str:
    """``url``, or a command's word that holds one, with ``***`` for its password."""
    for match in reversed(list(PASSWORD.finditer(url))):
        start, end = match.span(match.lastgroup or 0)
        url = f"{url[:start]}***{url[end:]}"
    return url


def without_passwords_of(words: Iterable[str], message: str) -> str:
    """``message`` without the passwords in ``words``. A driver takes what follows an unescaped @ for the host's name."""
    for word in words:
        for match in PASSWORD.finditer(word):
            for piece in filter(None, match[match.lastgroup or 0].split("@")):
                message = re.sub(rf"(?<!\w){re.escape(piece)}(?!\w)", "***", message)
    return message
