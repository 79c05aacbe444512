"""A teacher's labels as a stored result. Each answer is saved as it comes, so a resumed job asks for none again."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Protocol

import pyarrow as pa

from kpce_ray.labelling.labelled import LIKELY
from kpce_ray.languages.text import sentences, subject
from kpce_ray.records import Concept, Entity, OnProgress
from kpce_ray.storage.files import Location, fingerprint, in_parallel, list_files, read_json, write_bytes, write_json
from kpce_ray.storage.locks import Confirm
from kpce_ray.storage.manifests import Manifest
from kpce_ray.storage.results import ResultFolder
from kpce_ray.tables.parquet import parquet_bytes, read_parquet
from kpce_ray.tables.shards import text_digest

LABELS = "labels.parquet"
_CONCEPT = pa.struct({"concept": pa.string(), "start": pa.int32(), "end": pa.int32(), "score": pa.float64()})
_SCHEMA = pa.schema(
    {**dict.fromkeys(["key", "entity_id", "name", "text"], pa.string()), "concepts": pa.list_(_CONCEPT)}
)
_OPENING_CHARS, _LONG_CHARS, _LONG_EVERY = 400, 1200, 10
_LABELLING = "Labelling with the teacher"


@dataclass(frozen=True)
class Excerpt:
    """The opening of an abstract, with the `concepts` that a teacher found in it, or None if it gave no answer.

    `key` stands for the entity's name and whole abstract, so a label never meets a text that has changed since.
    """

    key: str
    entity_id: str
    name: str
    text: str
    concepts: Sequence[Concept] | None = None

    @classmethod
    def of(cls, entity: Entity) -> "Excerpt":
        """Most concepts stand in the first sentences. A few excerpts are longer, to teach how to read the rest."""
        text = entity.abstract or ""
        most = _OPENING_CHARS if text_digest(entity) % _LONG_EVERY else _LONG_CHARS
        ends = [end for _, end in sentences(text[: _LONG_CHARS + 1]) if end <= _LONG_CHARS]
        stop = max([*ends[:1], *(end for end in ends if end <= most)], default=text.rfind(" ", 1, _LONG_CHARS))
        return cls(key_of(entity), entity.id, subject(entity.name, text), text[: stop if stop > 0 else _LONG_CHARS])


def key_of(entity: Entity) -> str:
    return f"{text_digest(entity):x}"


class Teacher(Protocol):
    @property
    def name(self) -> str:
        """What a user calls this teacher. It is stored, so it must hold no secret."""
        ...

    @property
    def fingerprint(self) -> str:
        """Covers all that decides the teacher's answers."""
        ...

    def label(self, excerpts: Sequence[Excerpt], work: Location) -> Iterator[Sequence[Excerpt]]:
        """Yield the excerpts with their concepts, some at a time and in any order. Workers can see `work`."""
        ...


@dataclass(frozen=True, kw_only=True)
class LabelsManifest(Manifest):
    """The `teacher` was asked about `entities` and gave a usable answer for `labelled`, with so many `concepts`."""

    teacher: str
    entities: int
    labelled: int
    concepts: int


class LabelsFolder(ResultFolder[LabelsManifest]):
    manifest, manifest_type, kind, command, version = "labels.json", LabelsManifest, "a labels", "label", 1
    owned = LABELS

    @property
    def checkpoints(self) -> Location:
        return self.work / "answers"

    def obstacle(self, finished: dict[str, str] | None) -> tuple[str, dict[str, str]] | None:
        found = super().obstacle(finished)
        return found and ("unfinished labels" if finished is None else "labels made", found[1])

    def verify(self) -> None:
        read_labels(self.folder)


def store_labels(
    excerpts: Sequence[Excerpt],
    teacher: Teacher,
    out: Location,
    on_progress: OnProgress,
    overwrite: bool = False,
    lock: Confirm | None = None,
) -> LabelsManifest:
    """Have a teacher label some excerpts, unless `out` holds those very labels. Equal texts are asked about once."""
    distinct = [*{it.key: it for it in excerpts}.values()]
    asked = fingerprint(sorted((it.key, len(it.text)) for it in distinct))
    target = LabelsFolder(out, {"input": asked, "teacher": teacher.fingerprint})
    return target.ensure(partial(_build, distinct, teacher, target, on_progress), overwrite, lock)


def _build(
    excerpts: list[Excerpt], teacher: Teacher, target: LabelsFolder, on_progress: OnProgress, confirm: Confirm
) -> LabelsManifest:
    saved = [target.checkpoints / name for name in list_files(target.checkpoints) if name.endswith(".json")]
    rows = {row["key"]: row for part in in_parallel(read_json, saved) for row in part}
    if waiting := [it for it in excerpts if it.key not in rows]:
        for part in teacher.label(waiting, target.work):
            confirm()
            write_json(target.checkpoints / f"{part[0].key}.json", answers := [*map(asdict, part)])
            rows |= {row["key"]: row for row in answers}
            on_progress(_LABELLING, len(rows), len(excerpts))
    table = pa.Table.from_pylist([rows[it.key] for it in excerpts], _SCHEMA)
    write_bytes(target.staged / LABELS, parquet_bytes(table))
    found = [row["concepts"] for row in rows.values() if row["concepts"] is not None]
    concepts = sum(it["score"] >= LIKELY for own in found for it in own)
    return LabelsManifest(teacher=teacher.name, entities=len(rows), labelled=len(found), concepts=concepts)


def read_labels(folder: Location) -> dict[str, Excerpt]:
    """The excerpts that have an answer, by their keys."""
    LabelsFolder.read(folder)
    return {
        row["key"]: Excerpt(**row | {"concepts": [Concept(**it) for it in row["concepts"]]})
        for row in read_parquet(folder / LABELS, _SCHEMA.names).to_pylist()
        if row["concepts"] is not None
    }
