"""All that the report shows besides the manifest. Its size does not depend on the output's."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.outputs.all_edges import as_edges
from kpce_ray.outputs.manifest import OutputManifest, shard_of
from kpce_ray.outputs.report.tally import ShardTally, commonest
from kpce_ray.outputs.report.tree import Tree, clipped, tree_by_names
from kpce_ray.outputs.tables import ADDED, KEPT, OF_TYPES, REMOVED, SCHEMAS, evidence, read_tables, select
from kpce_ray.storage.files import Location

LISTED = 15
_SAMPLES, _CHANGES = 10, 30
_CONTEXT_CHARS = 120


@dataclass(frozen=True)
class Provenance:
    """What an output was made from, as far as that is known. `input` is None for a table in memory.

    `agreement` is the share of the edges for `held_out` entities that matched their labels, when the model was trained.
    `settings` are those that a command needs to read the input in the same way, each as `key=value`.
    """

    input: str | None = None
    is_import: bool = False
    model: str | None = None
    agreement: float | None = None
    held_out: int = 0
    previous: str | None = None
    settings: tuple[str, ...] = ()


class SampleEdge(NamedTuple):
    """An edge or a type, and its sentence in three parts around the evidence."""

    entity: str
    concept: str
    score: float
    before: str = ""
    marked: str = ""
    after: str = ""


class Audited(NamedTuple):
    """The precision that some verdicts give, and its 95% interval. A calibration assures `low` with `confidence`."""

    reviewed: int
    precision: float
    low: float
    high: float
    confidence: float | None = None


class Subclass(NamedTuple):
    concept: str
    parent: str
    entities: int


@dataclass(frozen=True)
class LinkFindings:
    """What `kpce link` found. `proposals` are subclass edges that would give one of the graph's classes a parent."""

    classes: int
    match: dict[str, int]
    status: dict[str, int]
    type_match: dict[str, int]
    subclasses: int
    commonest_subclasses: list[Subclass]
    proposals: list[Subclass]


@dataclass(frozen=True)
class Findings:
    """The findings on the output with these `fingerprints`. `samples` are by table, and `audits` by kind of edge.

    `date` is when the output was published. It is None if the findings were gathered later.
    """

    fingerprints: dict[str, str]
    provenance: Provenance
    date: str | None
    tally: ShardTally
    tree: Tree
    classes: list[tuple[str, int]]
    samples: dict[str, list[SampleEdge]]
    audits: dict[str, Audited] = field(default_factory=dict)
    links: LinkFindings | None = None
    format_version: Literal[1, 2] = 2


@dataclass(frozen=True)
class Gatherer:
    """Reads an output for its report. `places` maps each of the manifest's files to the folder that holds it."""

    manifest: OutputManifest
    places: Mapping[str, Location]

    def findings(self, provenance: Provenance, tally: ShardTally | None = None, date: str | None = None) -> Findings:
        """Given the receipts' `tally`, this decodes only the columns that name concepts and classes."""
        types, labels = Counter[str](), dict[str, str]()
        for table in self._read("types", ["class_id", "class_label", "known"]):
            for it in table.group_by(table.column_names).aggregate([([], "count_all")]).to_pylist():
                labels[it["class_id"]] = it["class_label"]
                types[it["class_id"]] += 0 if it["known"] else it["count_all"]
        held = (pc.list_flatten(it["concepts"]) for it in self._read("entities", ["concepts"]))
        names = chain([pa.array(labels.values(), pa.string())], held)
        changes = [name for kind in (ADDED, REMOVED, KEPT) for name in (kind, OF_TYPES[kind])]
        return Findings(
            self.manifest.fingerprints,
            provenance,
            date,
            tally or ShardTally.sum(map(self._tally, self._shards())),
            tree_by_names(self._read("edges", ["concept", "language", "known"]), names),
            [(clipped(labels[key]), count) for key, count in commonest(+types, LISTED).items()],
            {name: [*map(_in_sentence, self._spread(name, _SAMPLES))] for name in ("edges", "types")}
            | {name.removeprefix("changes/"): [*map(_named, self._spread(name, _CHANGES))] for name in changes},
        )

    def _files(self, table: str) -> list[str]:
        return [file for file, rows in self.manifest.files.items() if rows and file.startswith(f"{table}/")]

    def _read(self, table: str, columns: list[str] | None, files: list[str] | None = None) -> Iterator[pa.Table]:
        own = self._files(table) if files is None else files
        return read_tables([self.places[file] / file for file in own], table, columns)

    def _shards(self) -> list[dict[str, list[str]]]:
        shards = defaultdict[str, dict[str, list[str]]](lambda: {name: [] for name in SCHEMAS})
        for name in SCHEMAS:
            for file in self._files(name):
                shards[shard_of(file)][name].append(file)
        return [*shards.values()]

    def _tally(self, shard: dict[str, list[str]]) -> ShardTally:
        return ShardTally.of(
            {name: next(self._read(name, None, own), select(name, None).empty_table()) for name, own in shard.items()}
        )

    def _spread(self, table: str, size: int) -> list[dict[str, Any]]:
        """Some rows from all over a table, read from few of its files. Of `edges` and `types`, only the new ones."""
        files, rows = self._files(table), list[dict[str, Any]]()
        wanted = min(size, self.manifest.counts.get(f"new_{table}", size))
        first = [files[place] for place in _evenly(len(files), _SAMPLES)]
        for number, file in enumerate(dict.fromkeys(first + files)):
            if number >= len(first) and len(rows) >= wanted:
                break
            [found] = map(as_edges, self._read(table, None, [file]))
            found = found.filter(pc.invert(found["known"])) if table in SCHEMAS else found
            rows += found.take(pa.array(_evenly(len(found), size), pa.int64())).to_pylist()
        return [rows[place] for place in _evenly(len(rows), size)]


def _evenly(length: int, most: int) -> list[int]:
    count = min(length, most)
    return [number * length // count for number in range(count)]


def _named(edge: dict[str, Any]) -> SampleEdge:
    return SampleEdge(clipped(edge["entity_name"] or edge["entity_id"]), clipped(edge["concept"]), edge["score"])


def _in_sentence(edge: dict[str, Any]) -> SampleEdge:
    before, marked, after = evidence(edge)
    return _named(edge)._replace(
        before=clipped(before[::-1], _CONTEXT_CHARS)[::-1],
        marked=clipped(marked, 2 * _CONTEXT_CHARS),
        after=clipped(after, _CONTEXT_CHARS),
    )
