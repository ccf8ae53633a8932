"""Removes passwords from messages."""

import re

_PLACEHOLDER = "PASSWORD"  # in this program's own hints
# A path that was made from a URL has one slash after its scheme. An unescaped password may contain / and @.
_URL_PASSWORD_PATTERN = re.compile(
    r"(?P<prefix>[a-z][\w+]+:/+[^\s:/@]*:)(?P<password>\S*)(?=@)", re.IGNORECASE
)
_OPTION_PASSWORD_PATTERN = re.compile(
    r"(?P<prefix>password=)(?P<password>'[^']*'(?!\w)|[^\s&'\"]+)", re.IGNORECASE
)


def _replace_password(match: re.Match[str]) -> str:
    return match[0] if match["password"].rstrip(".,") == _PLACEHOLDER else f"{match['prefix']}***"


def redact_passwords(text: str) -> str:
    """Return `text` with `***` for the password in each `scheme://user:password@` and `password=value`."""
    return _OPTION_PASSWORD_PATTERN.sub(_replace_password, _URL_PASSWORD_PATTERN.sub(_replace_password, text))
