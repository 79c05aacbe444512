"""Knowledge graphs in KG-BERT's form: a triple on each line, and files that name entities and relations."""

from typing import NamedTuple

from kpce_ray.data.benchmarks import files
from kpce_ray.data.sources import Source
from kpce_ray.storage.files import Location

ENTITY_NAMES, RELATION_NAMES, ENTITIES = "entity2text.txt", "relation2text.txt", "entities.txt"
SIDES = "head", "tail"

_EXPECTED = "head, relation and tail between tabs, and perhaps a fourth field: 1, -1, head or tail"
_TRUTH = {"1": True, "0": False, "-1": False}


class Triple(NamedTuple):
    """`true` is the file's own label, if any. `side` is the one to replace for a negative, if only one may be."""

    head: str
    relation: str
    tail: str
    true: bool | None = None
    side: str | None = None
    corrupted: tuple[str, str, str] | None = None

    @property
    def fact(self) -> tuple[str, str, str]:
        return self.head, self.relation, self.tail


def read_triples(source: Source, labelled: bool, encoding: str) -> list[Triple]:
    def convert(line: str) -> list[Triple]:
        cells = [cell.strip() for cell in line.strip().split("\t")]
        if len(cells) not in (3, 4) or not all(cells) or cells[3:] not in ([], *([it] for it in (*_TRUTH, *SIDES))):
            raise ValueError(f"it is {line[:80]!r}")
        if [cell.lower() for cell in cells[:3]] == ["head", "relation", "tail"]:
            return []
        last = "".join(cells[3:])
        return [Triple(cells[0], cells[1], cells[2], _TRUTH.get(last), last if last in SIDES else None)]

    return files.convert_rows(source, files.numbered_lines(files.read_text(source, encoding)), convert, _EXPECTED)


def read_names(folder: Location, file: str, encoding: str) -> dict[str, str]:
    """Each id's name. The file need not be there."""

    def convert(line: str) -> list[tuple[str, str]]:
        key, tab, name = line.partition("\t")
        if not tab and file != ENTITIES:
            raise ValueError("it has no tab")
        return [(key.strip(), name.strip())]

    if not (folder / file).is_file():
        return {}
    source = Source(folder / file, file)
    lines = files.numbered_lines(files.read_text(source, encoding))
    return dict(files.convert_rows(source, lines, convert, "an id, a tab and a name"))
