"""The folder that `kpce import` writes: the entity table, and an `_import` subfolder that table readers skip."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np
import pyarrow as pa
from typing_extensions import TypedDict

from kpce_ray.config import LabelSettings
from kpce_ray.errors import damage_in
from kpce_ray.importing.joining import JoinedStatements, JoinProgress
from kpce_ray.labelling.distant import label
from kpce_ray.records import DEFAULT_MAX_CHARS, Entity, OnProgress, Reject
from kpce_ray.storage.files import Location, write_bytes
from kpce_ray.storage.locks import Confirm
from kpce_ray.storage.manifests import Manifest
from kpce_ray.storage.results import ResultFolder
from kpce_ray.tables.dumps.tally import ASIDE, FileEntry, Tally
from kpce_ray.tables.hierarchy import CLASSES
from kpce_ray.tables.parquet import parquet_bytes, rejects_table
from kpce_ray.tables.scratch import BATCH_ROWS, in_batches, table_of
from kpce_ray.tables.shards import id_hash
from kpce_ray.tables.sources import IMPORT_CARD, IMPORT_NOTES

_TEXTS = pa.list_(pa.string())
_ENTITIES = pa.schema(
    dict.fromkeys(["id", "name", "abstract"], pa.string())
    | dict.fromkeys(["concepts", "instance_of", "subclass_of"], _TEXTS)
    | {"is_class": pa.bool_(), "former_ids": _TEXTS, "url": pa.string(), "concept_ids": _TEXTS}
    | {"language": pa.string()}
)
_PROFILED = 1000
_JOINING = "Joining"


class ImportProfile(TypedDict, total=False):
    """Statistics of the entities. `stated` and `usable` are shares of a random sample, labelled as in training."""

    rows: int
    characters: dict[str, int]
    too_long: int
    with_concepts: float
    sampled: int
    stated: float
    usable: float


@dataclass(frozen=True, kw_only=True)
class ImportManifest(Manifest):
    """`format`, `language` and `aside` count the records of each format, in other languages, and set aside."""

    chosen_language: str
    text: str
    profile: ImportProfile
    classes: int
    records: int
    rejects: int
    first_rejects: list[str]
    without_text: int
    unlabelled_types: int
    format: dict[str, int]
    language: dict[str, int]
    aside: dict[str, int]
    files: dict[str, FileEntry]


class ImportFolder(ResultFolder[ImportManifest]):
    manifest, manifest_type, kind, command, version = IMPORT_CARD, ImportManifest, "an import", "import", 4
    owned = (
        rf"part-\d{{5,}}\.parquet|{IMPORT_NOTES}/(aside|classes|rejects)/part-(dump-\d+-|joined-)?(\d+|last)\.parquet"
    )

    @property
    def notes(self) -> Location:
        return self.staged / IMPORT_NOTES

    def write(
        self, joined: JoinedStatements, tally: Tally, labels: LabelSettings, on_progress: OnProgress, confirm: Confirm
    ) -> ImportManifest:
        """Stage the entities and classes that are not staged yet, and return the manifest that describes all."""
        from pydantic import TypeAdapter

        receipt, form, aside = self.work / "written.json", TypeAdapter(_Written), list[Reject]()
        done = _Written()
        if receipt.is_file():
            with damage_in(receipt, "Delete it, and run the command again."):
                done = form.validate_json(receipt.read_bytes())

        def stage(name: str, table: pa.Table) -> None:
            confirm()
            write_bytes(self.staged / name, parquet_bytes(table))
            done.files[name] = {"rows": len(table)}
            write_bytes(receipt, form.dump_json(done))

        on_progress(_JOINING, done.passed.subjects, joined.with_text)
        batches = in_batches(joined.entities(done.passed, aside.append), BATCH_ROWS)
        for number, entities in enumerate(batches, len(done.files)):
            done.aside.leave_out(self.notes, f"joined-{number:05}", ASIDE, rejects_table(aside))
            aside.clear()
            done.profile.add(entities)
            stage(f"part-{number:05}.parquet", table_of([*map(attrgetter(*_ENTITIES.names), entities)], _ENTITIES))
            on_progress(_JOINING, min(done.passed.subjects, joined.with_text - 1), joined.with_text)
        done.aside.leave_out(self.notes, "joined-last", ASIDE, rejects_table(aside))
        for some in in_batches(joined.classes(done.classes), BATCH_ROWS):
            number, done.classes = done.classes // BATCH_ROWS, done.classes + len(some)
            stage(f"{IMPORT_NOTES}/classes/part-{number:05}.parquet", table_of(some, CLASSES))
        on_progress(_JOINING, joined.with_text, joined.with_text)
        tally.add(vars(done.aside))
        return ImportManifest(
            chosen_language=self.fingerprints["language"],
            text=joined.text,
            profile=done.profile.figures(labels),
            classes=done.classes,
            records=tally.records.total(),
            rejects=tally.rejects.total(),
            first_rejects=[example for examples in tally.examples.values() for example in examples],
            without_text=joined.without_text,
            unlabelled_types=done.passed.unlabelled_types,
            format=dict(_counts(tally.counts, "format")),
            language=dict(_counts(tally.counts, "language")),
            aside=dict(_counts(tally.counts, "aside")),
            files=done.files | {f"{IMPORT_NOTES}/{name}": rows for name, rows in sorted(tally.files.items())},
        )


def _counts(counts: Counter[str], kind: str) -> Iterator[tuple[str, int]]:
    ranked = sorted(counts.items(), key=lambda it: (-it[1], it[0]))
    return ((key.partition(": ")[2], count) for key, count in ranked if key.startswith(f"{kind}: "))


@dataclass
class _Profile:
    lengths: Counter[int] = field(default_factory=Counter)
    with_concepts: int = 0
    sample: list[Entity] = field(default_factory=list)

    def add(self, entities: Iterable[Entity]) -> None:
        self.lengths.update(len(entity.abstract or "") for entity in entities)
        self.with_concepts += sum(bool(entity.concepts) for entity in entities)
        self.sample = heapq.nsmallest(_PROFILED, [*self.sample, *entities], key=id_hash)

    def figures(self, settings: LabelSettings) -> ImportProfile:
        if not (rows := self.lengths.total()):
            return {"rows": 0}
        lengths, labelled = sorted(self.lengths), [label(entity, settings) for entity in self.sample]
        passed = np.cumsum([self.lengths[length] for length in lengths])
        median, high = (lengths[passed.searchsorted(share * rows)] for share in (0.5, 0.95))
        return {
            "rows": rows,
            "characters": {"median": median, "p95": high, "most": lengths[-1]},
            "too_long": sum(count for length, count in self.lengths.items() if length > DEFAULT_MAX_CHARS),
            "with_concepts": self.with_concepts / rows,
            "sampled": len(labelled),
            "stated": sum("concepts_found" in it.counts for it in labelled) / len(labelled),
            "usable": sum(bool(it.spans) for it in labelled) / len(labelled),
        }


@dataclass
class _Written:
    """How far the writing has come. It is stored after each file, so that an interrupted import goes on from there."""

    passed: JoinProgress = field(default_factory=JoinProgress)
    classes: int = 0
    files: dict[str, FileEntry] = field(default_factory=dict)
    aside: Tally = field(default_factory=Tally)
    profile: _Profile = field(default_factory=_Profile)
