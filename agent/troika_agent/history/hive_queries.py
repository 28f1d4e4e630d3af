"""Names a Hive query on either engine. Its text may hold secrets, so only a digest of that is ever kept."""

import hashlib
import re
from typing import NamedTuple

from troika_agent.history.properties import troika_tags
from troika_agent.secrets import mask_secrets

ID_KEY, NAME_KEY, TAG_KEY, TEXT_KEY = "hive.query.id", "hive.query.name", "hive.query.tag", "hive.query.string"
TROIKA_TAGS_KEY = "tez.task.troika.tags"
"""Troika's own key, under a prefix that every Hive lets a client set."""
SHARED_KEY = "tez.task.troika.shared"
"""Set for a query that gets its settings in a running session, which may go on to others."""
LITERAL = "?"
_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?(?:\*/|\Z))"""
    r"""|(?P<literal>'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|\d+(?:\.\d*)?(?:e[+-]?\d+)?(?:bd|[lsy])?(?!\w))"""
    r"""|`(?P<quoted>[^`]*)`|(?P<other>\w+|\S)""",
    re.DOTALL,
)
_LIST_OF_LITERALS = re.compile(r"(?:- )?\?(?: , (?:- )?\?)*+")
_DATE_IN_A_NAME = re.compile(r"\d{4}(?:_?\d\d)++")
_DIGEST_LETTERS = 8


class QueryName(NamedTuple):
    name: str
    tags: tuple[str, ...]
    """Troika's, which were words of the name."""


def words_of(text: str) -> list[str]:
    """In lower case and without comments. Each string and number becomes LITERAL."""
    tokens = (token for token in _TOKEN.finditer(text.lower()) if token["comment"] is None)
    return [LITERAL if token["literal"] else token["other"] or token["quoted"] for token in tokens]


def _digest_of(text: str) -> str:
    """In letters alone, as a job's name has # for whatever looks like a hash."""
    shape = _LIST_OF_LITERALS.sub(LITERAL, " ".join(words_of(text)).removesuffix(" ;"))
    digest = hashlib.sha256(_DATE_IN_A_NAME.sub("#", shape).encode(errors="replace")).digest()
    return "".join(chr(ord("a") + byte % 26) for byte in digest[:_DIGEST_LETTERS])


def query_name(given: str, text: str) -> QueryName:
    """`given` is hive.query.name. Without one, queries that differ only in their literals get the same name."""
    tags = troika_tags(",".join(given.split()))
    name = " ".join(word for word in given.split() if word not in tags)
    return QueryName(mask_secrets(name) if name else f"hive-query-{_digest_of(text)}", tags)


def ends_in_one_reducer(words: list[str]) -> bool:
    """Whether it has an ORDER BY or a LIMIT outside all brackets, for which Hive takes one reducer."""
    depth = 0
    for word in words:
        depth += (word == "(") - (word == ")")
        if depth == 0 and word in ("order", "limit"):
            return True
    return False
