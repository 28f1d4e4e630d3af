"""Masks secrets in text that Troika shows but does not own."""

import re

MASK = "<redacted>"
_WORDS = r"(?:secret|passw(?:or)?d|pwd|token|credentials?|(?:access|api|private|account|encryption|secret)[._-]?key)"
_SECRET_KEY = re.compile(rf"(?:{_WORDS}|[._-]pass|zk[.-]auth)$|secret.?access|account\.key\.|\.sas\.", re.IGNORECASE)
_URL_USER = re.compile(r"(?<=://)[^/\s]+(?=@)")
_ASSIGNMENT = re.compile(
    rf"""((?:{_WORDS}|\bpass|\bsig(?:nature)?)["']?\s*[=:]\s*|--{_WORDS}\s+)("[^"]*"|'[^']*'|\S+)""", re.IGNORECASE
)


def masked(text: str) -> str:
    """Hides credentials in URLs, Java options and arguments."""
    return _ASSIGNMENT.sub(rf"\1{MASK}", _URL_USER.sub(MASK, text))


def is_secret(key: str) -> bool:
    return bool(_SECRET_KEY.search(key))
