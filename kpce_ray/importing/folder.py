"""The folder that `kpce import` writes: the entity table, and an `_import` subfolder that table readers skip."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
import pyarrow as pa
from typing_extensions import TypedDict

from kpce_ray.config import LabelSettings
from kpce_ray.importing.joining import JoinedStatements
from kpce_ray.labelling.distant import label
from kpce_ray.records import DEFAULT_MAX_CHARS, Entity, OnProgress, Reject
from kpce_ray.storage.files import Location, write_bytes
from kpce_ray.storage.manifests import Manifest
from kpce_ray.storage.results import ResultFolder
from kpce_ray.tables.dumps.tally import ASIDE, FileEntry, Tally
from kpce_ray.tables.hierarchy import CLASSES
from kpce_ray.tables.parquet import parquet_bytes, rejects_table
from kpce_ray.tables.scratch import in_batches, table_of
from kpce_ray.tables.shards import id_hash
from kpce_ray.tables.sources import IMPORT_CARD, IMPORT_NOTES

_TEXTS = pa.list_(pa.string())
_ENTITIES = pa.schema(
    dict.fromkeys(["id", "name", "abstract"], pa.string())
    | dict.fromkeys(["concepts", "instance_of", "subclass_of"], _TEXTS)
    | {"is_class": pa.bool_(), "former_ids": _TEXTS, "url": pa.string(), "concept_ids": _TEXTS}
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
    manifest, manifest_type, kind, command, version = IMPORT_CARD, ImportManifest, "an import", "import", 3
    owned = (
        rf"part-\d{{5,}}\.parquet|{IMPORT_NOTES}/(aside|classes|rejects)/part-(dump-\d+-|joined-)?(\d+|last)\.parquet"
    )

    @property
    def notes(self) -> Location:
        return self.staged / IMPORT_NOTES

    def write(
        self, joined: JoinedStatements, tally: Tally, labels: LabelSettings, on_progress: OnProgress
    ) -> ImportManifest:
        """Stage the entities and classes, and return the manifest that describes them."""
        files, aside, profile = dict[str, FileEntry](), list[Reject](), _Profile()
        on_progress(_JOINING, 0, None)
        for number, entities in enumerate(in_batches(joined.entities(aside.append))):
            rows = [*map(attrgetter(*_ENTITIES.names), entities)]
            files[f"part-{number:05}.parquet"] = {"rows": len(rows)}
            write_bytes(self.staged / f"part-{number:05}.parquet", parquet_bytes(table_of(rows, _ENTITIES)))
            tally.leave_out(self.notes, f"joined-{number:05}", ASIDE, rejects_table(aside))
            aside.clear()
            profile.add(entities)
            on_progress(_JOINING, profile.lengths.total(), None)
        tally.leave_out(self.notes, "joined-last", ASIDE, rejects_table(aside))
        classes = 0
        for number, some in enumerate(in_batches(joined.classes())):
            tally.files[f"classes/part-{number:05}.parquet"], classes = {"rows": len(some)}, classes + len(some)
            write_bytes(self.notes / f"classes/part-{number:05}.parquet", parquet_bytes(table_of(some, CLASSES)))
        on_progress(_JOINING, profile.lengths.total(), profile.lengths.total())
        return ImportManifest(
            chosen_language=self.fingerprints["language"],
            text=joined.text,
            profile=profile.figures(labels),
            classes=classes,
            records=tally.records.total(),
            rejects=tally.rejects.total(),
            first_rejects=[example for examples in tally.examples.values() for example in examples],
            without_text=joined.without_text,
            unlabelled_types=joined.unlabelled_types,
            format=dict(_counts(tally.counts, "format")),
            language=dict(_counts(tally.counts, "language")),
            aside=dict(_counts(tally.counts, "aside")),
            files=files | {f"{IMPORT_NOTES}/{name}": rows for name, rows in sorted(tally.files.items())},
        )


def _counts(counts: Counter[str], kind: str) -> Iterator[tuple[str, int]]:
    ranked = sorted(counts.items(), key=lambda it: (-it[1], it[0]))
    return ((key.partition(": ")[2], count) for key, count in ranked if key.startswith(f"{kind}: "))


class _Profile:
    def __init__(self) -> None:
        self.lengths, self._with_concepts, self._sample = Counter[int](), 0, list[Entity]()

    def add(self, entities: Iterable[Entity]) -> None:
        self.lengths.update(len(entity.abstract or "") for entity in entities)
        self._with_concepts += sum(bool(entity.concepts) for entity in entities)
        self._sample = heapq.nsmallest(_PROFILED, [*self._sample, *entities], key=id_hash)

    def figures(self, settings: LabelSettings) -> ImportProfile:
        if not (rows := self.lengths.total()):
            return {"rows": 0}
        lengths, labelled = sorted(self.lengths), [label(entity, settings) for entity in self._sample]
        passed = np.cumsum([self.lengths[length] for length in lengths])
        median, high = (lengths[passed.searchsorted(share * rows)] for share in (0.5, 0.95))
        return {
            "rows": rows,
            "characters": {"median": median, "p95": high, "most": lengths[-1]},
            "too_long": sum(count for length, count in self.lengths.items() if length > DEFAULT_MAX_CHARS),
            "with_concepts": self._with_concepts / rows,
            "sampled": len(labelled),
            "stated": sum("concepts_found" in it.counts for it in labelled) / len(labelled),
            "usable": sum(bool(it.spans) for it in labelled) / len(labelled),
        }
