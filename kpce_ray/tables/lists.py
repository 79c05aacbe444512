"""Reads a cell that holds several values: a list as a program printed it, or values with a separator between them."""

import codecs
import re
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field, replace

from kpce_ray.errors import KpceError

_MISSING = frozenset(["\\N", "NULL", "null", "None", "nan", "NaN", "NA", "<NA>", "#N/A", "set()", "character(0)"])
_WRAPPED = re.compile(
    r"(?:(?:np\.)?array|Index)\((\[.*\])(?:,\s*dtype=[^()]*)?\)|frozenset\((\{.*\})\)|c(\(\".*\))|\[\d+:\d+\]=(\{.*\})",
    re.DOTALL,
)
_NULL = r"(?:NULL|null|None|nan|NaN|<NA>|np\.nan)"
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
# NumPy puts only spaces between items. DuckDB and Postgres quote only the items that need it.
_ITEM = re.compile(
    rf"""\s*+(?:
        (?:(?:u|(?P<bytes>b))?(?P<quoted>{_QUOTED})|np\.str_\((?P<wrapped>{_QUOTED})\))(?=[\s,]|$)
        |{_NULL}(?=\s*+(?:,|$)|\s++(?:['"]|{_NULL}\b))
        |(?P<bare>[^'"\[\]{{}},][^\[\]{{}},]*+)(?=,|$)
    )\s*+,?""",
    re.VERBOSE | re.DOTALL,
)
_OPENING = re.compile(rf"""[\[{{][\s\[{{(]*+b?['"]|\(\s*+(?:{_QUOTED}|{_NULL})\s*+[,)]|\(\)$""")
# Unquoted items whose bracket is never closed, or that are lists themselves. "[2,2]paracyclophane" is neither.
_BROKEN = re.compile(r"[\[{][^\]},]*+,[^\]}]*+$|[\[{]\s*+[\[{][^\]}]*+[\]}]\s*+,")
_ESCAPE = re.compile(r"\\(?:([bfnrt]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00[01][0-9a-fA-F]{5})|(.))", re.DOTALL)
_CLOSERS = {"[": "]", "{": "}", "(": ")"}

# Each mark, and the share of a column's filled cells that may hold it before it is taken for a separator.
_MARKS = {";": 0.001, "；": 0.001, "\n": 0.001, ",": 0.05, "，": 0.05, "、": 0.05}
_NO_SEPARATORS = re.compile(r"&#?\w+;|\([^()]*\)|(?<![\w:/])\d++,\d++(?=[- ]\w)")
_CONJUNCTION = re.compile(r"\s(?:and|or|&|et|ou|und|oder|y|e|o|en|и|или)\s|[和及与與或]")
_MAX_NOTED = 10_000


def split_cell(field: str, cell: str, separator: str) -> list[str]:
    """Return a cell's values. Raise a ValueError for a list that is cut short or nested."""
    listed = _listed(field, cell)
    return cell.split(separator) if listed is None else listed


def _listed(field: str, cell: str) -> list[str] | None:
    """The items of a list as JSON, Python, NumPy, R, DuckDB or Postgres writes it, or None if the cell is no list."""
    if cell in _MISSING and (field, cell) != ("aliases", "NA"):
        return []
    if cell.endswith((")", "}")) and (wrapped := _WRAPPED.fullmatch(cell)):
        cell = wrapped[wrapped.lastindex or 0]
    if cell[:1] not in _CLOSERS:
        return None
    is_surely_list = bool(_OPENING.match(cell) or _BROKEN.match(cell))
    is_closed = cell.endswith(_CLOSERS[cell[0]]) and (is_surely_list or cell[0] != "(")
    items = _items(cell[1:-1].strip()) if is_closed else None
    if items is None and is_surely_list:
        raise ValueError(f"{field} looks like a list, but is not one of plain values; join them with |")
    if items and not {"...", "…"}.isdisjoint(items):
        raise ValueError(f"{field} is a list that was printed with items left out; join them with |")
    return items


def _items(inner: str) -> list[str] | None:
    if re.fullmatch(r"[\d\s]+", inner):  # NumPy's numbers.
        return inner.split()
    items, place = [], 0
    while place < len(inner):
        if not (item := _ITEM.match(inner, place)) or re.match(r"(\.\.\.|…)\s", item["bare"] or ""):
            return None
        quoted, place = item["quoted"] or item["wrapped"], item.end()
        text = _unescaped(quoted[1:-1]) if quoted else (item["bare"] or "").strip()
        items.append(text.encode("latin-1").decode(errors="surrogateescape") if item["bytes"] else text)
    return items


def _unescaped(text: str) -> str:
    if "\\" not in text:
        return text
    text = _ESCAPE.sub(lambda found: found[2] or codecs.decode(found[0], "unicode_escape"), text)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")  # Joins JSON's surrogate pairs.


@dataclass
class SeparatorCheck:
    """Watches one column of a file for signs that its values are separated by something other than `|`.

    No single cell can show that, since "Supply, distribution and related managers" is one concept.
    """

    column: str
    is_settled: bool = False
    filled: int = 0
    marks: Counter[str] = field(default_factory=Counter)
    plain: set[str] = field(default_factory=set)
    marked: dict[str, tuple[str, int]] = field(default_factory=dict)
    last_line: int = 0
    known_lines: int = 0

    def resumed(self) -> "SeparatorCheck":
        """A copy for a reader that may repeat some of the lines that this check has seen."""
        return replace(deepcopy(self), known_lines=self.last_line)

    def see(self, value: object, line: int, place: int) -> None:
        """Note a cell. Its `line` is for messages, and its `place` grows all through the file."""
        if self.is_settled or not value or 0 < place <= self.known_lines:
            return
        cell, self.last_line = value.decode(errors="replace") if isinstance(value, bytes) else value, place
        if not isinstance(cell, str) or "|" in cell:
            self.is_settled = isinstance(cell, str)
        elif (cell := cell.strip()) and _listed(self.column, cell) is None:
            self.filled += 1
            bare, noted = _NO_SEPARATORS.sub("", cell), cell[:200].encode(errors="replace").decode()
            mark = next((mark for mark in _MARKS if mark in bare), None)
            if mark is None:
                self.plain.update([noted] * (len(self.plain) < _MAX_NOTED))
                return
            is_phrase = mark in ",，、" and _CONJUNCTION.search(bare)
            self.marks[mark] += not is_phrase
            if len(self.marked) < _MAX_NOTED and not is_phrase:
                self.marked.setdefault(noted, (mark, line))

    def finish(self, source: str) -> None:
        """Raise an error if a mark is common, or if it joins values that other rows hold alone."""
        for cell, (mark, line) in () if self.is_settled else self.marked.items():
            is_common = self.marks[mark] > _MARKS[mark] * self.filled
            if is_common or self.plain.issuperset(part.strip() for part in cell.split(mark)):
                setting = "$" * (mark == "\n") + repr(f"input.concept_separator={mark}")
                raise KpceError(
                    f"In {source} line {line}, {self.column} is {cell[:80]!r}, and no row has | between its values. "
                    f"If {mark!r} separates them, use --set {setting}. "
                    "If that is one value, use --set input.check_separator=false."
                )
