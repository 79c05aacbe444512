"""Knowledge graphs in KG-BERT's form: a triple on each line, and files that name entities and relations."""

from typing import NamedTuple

from kpce_ray.finetuning.benchmarks import files
from kpce_ray.storage.files import Location
from kpce_ray.tables.sources import Source

ENTITY_NAMES, RELATION_NAMES, ENTITIES = "entity2text.txt", "relation2text.txt", "entities.txt"
SIDES = "head", "tail"

_EXPECTED = "head, relation and tail between tabs, and perhaps a fourth field: 1, -1, head or tail"
_HEADER = ["head", "relation", "tail"]
_TRUTH = {"1": True, "0": False, "-1": False}


class Triple(NamedTuple):
    """A fact. `true` is the file's own label, if any. `side`, if set, is the only side that a negative may replace."""

    head: str
    relation: str
    tail: str
    true: bool | None = None
    side: str | None = None
    corrupted: tuple[str, str, str] | None = None

    @property
    def fact(self) -> tuple[str, str, str]:
        return self.head, self.relation, self.tail


def _cells(line: str) -> list[str]:
    """Split a line at tabs. Quotes are removed only if every cell is quoted."""
    cells = [cell.strip() for cell in line.strip().split("\t")]
    is_quoted = all(len(cell) > 1 and cell[0] == cell[-1] == '"' for cell in cells)
    return [cell[1:-1].replace('""', '"') for cell in cells] if is_quoted else cells


def read_triples(source: Source, labelled: bool, encoding: str) -> list[Triple]:
    order = [0, 1, 2]

    def convert(line: str) -> list[Triple]:
        cells = _cells(line)
        if len(cells) not in (3, 4) or not all(cells) or cells[3:] not in ([], *([it] for it in (*_TRUTH, *SIDES))):
            raise ValueError(f"it is {line[:80]!r}")
        if sorted(header := [cell.lower() for cell in cells[:3]]) == _HEADER:
            order[:] = map(header.index, _HEADER)
            return []
        (head, relation, tail), last = (cells[place] for place in order), "".join(cells[3:])
        return [Triple(head, relation, tail, _TRUTH.get(last), last if last in SIDES else None)]

    return files.convert_rows(source, files.numbered_lines(files.read_text(source, encoding)), convert, _EXPECTED)


def read_names(folder: Location, file: str, encoding: str) -> dict[str, str]:
    """Read a file of ids and names into a dictionary, which is empty if the file is missing."""

    def convert(line: str) -> list[tuple[str, str]]:
        key, *name = _cells(line)
        if "\t" not in line and file != ENTITIES:
            raise ValueError("it has no tab")
        return [(key, " ".join(name))]

    if not (folder / file).is_file():
        return {}
    source = Source(folder / file, file)
    lines = files.numbered_lines(files.read_text(source, encoding))
    return dict(files.convert_rows(source, lines, convert, "an id, a tab and a name"))
