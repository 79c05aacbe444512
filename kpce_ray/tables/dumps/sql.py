"""The rows of MediaWiki's SQL dumps."""

from collections.abc import Iterator
from typing import NamedTuple

import regex

from kpce_ray.errors import KpceError

_VALUE = r"\s*(?:_binary\s*)?(?P<value>'(?:[^'\\]++|\\.|'')*+'|[^,()'\s]++)\s*"
_ROW = regex.compile(rf"\s*\({_VALUE}(?:,{_VALUE})*\)[,;]?\s*", regex.DOTALL)
_INSERT = regex.compile(r"\s*(?:INSERT INTO \S+ VALUES\s*)?")
_ESCAPE = regex.compile(r"\\(.)|''", regex.DOTALL)
_CONTROLS = {"0": "\0", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a"}


class SqlTable(NamedTuple):
    wiki: str
    name: str
    columns: list[str]

    @classmethod
    def of(cls, source: str, head: str) -> "SqlTable":
        """Read the table's definition from the dump's header, since columns vary between MediaWiki releases."""
        if not (name := regex.search(r"CREATE TABLE `(\w+)`", head)):
            raise KpceError(f"{source} has no CREATE TABLE statement to name its columns.")
        wiki = regex.search(r"Database: (\w+)", head)
        return cls(wiki[1] if wiki else "", name[1], regex.findall(r"(?m)^\s*`(\w+)`", head))

    def rows(self, text: str) -> Iterator[dict[str, str]]:
        """The rows on one line."""
        position = _INSERT.match(text).end()
        while position < len(text):
            row = _ROW.match(text, position)
            if not row or len(values := row.captures("value")) != len(self.columns):
                raise ValueError(f"no row of {len(self.columns)} values at column {position + 1}")
            yield dict(zip(self.columns, map(_unquoted, values), strict=True))
            position = row.end()


def _unquoted(value: str) -> str:
    if not value.startswith("'"):
        return value
    return _ESCAPE.sub(lambda escape: _CONTROLS.get(escape[1], escape[1] or "'"), value[1:-1])
