"""A teacher's labels as a stored result. Each answer is saved as it comes, so a resumed job asks for none again."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Protocol

import pyarrow as pa

from kpce_ray.errors import REBUILD, DamagedError, KpceError, damage_in
from kpce_ray.labelling.labelled import LIKELY
from kpce_ray.languages.text import sentences, subject
from kpce_ray.records import Concept, Entity, OnProgress
from kpce_ray.storage.files import (
    Location,
    fingerprint,
    in_parallel,
    list_files,
    read_json,
    remove_tree,
    write_bytes,
    write_json,
)
from kpce_ray.storage.locks import Confirm
from kpce_ray.storage.manifests import Manifest, validated
from kpce_ray.storage.results import ResultFolder
from kpce_ray.tables.parquet import parquet_bytes, read_parquet
from kpce_ray.tables.shards import text_digest

LABELS = "labels.parquet"
_ANSWERS = "answers"
_CONCEPT = pa.struct({"concept": pa.string(), "start": pa.int32(), "end": pa.int32(), "score": pa.float64()})
_SCHEMA = pa.schema(
    {**dict.fromkeys(["key", "entity_id", "name", "text"], pa.string()), "concepts": pa.list_(_CONCEPT)}
)
_OPENING_CHARS, _LONG_CHARS, _LONG_EVERY = 400, 1200, 10
_DENSITY = {"zh": 3, "ja": 3, "ko": 2}  # How many English letters one character is worth.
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
        usual, longest = (chars // _DENSITY.get(entity.language or "", 1) for chars in (_OPENING_CHARS, _LONG_CHARS))
        most = usual if text_digest(entity) % _LONG_EVERY else longest
        ends = [end for _, end in sentences(text[: longest + 1], entity.language) if end <= longest]
        stop = max([*ends[:1], *(end for end in ends if end <= most)], default=text.rfind(" ", 1, longest))
        return cls(key_of(entity), entity.id, subject(entity.name, text), text[: stop if stop > 0 else longest])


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
        """Yield the excerpts with their concepts, some at a time and in any order.

        Workers can see `work`. What is yielded is saved, and `save_answers` saves an answer sooner.
        """
        ...


@dataclass(frozen=True, kw_only=True)
class LabelsManifest(Manifest):
    """Describes stored labels. Of the `entities` that the `teacher` was asked about, `labelled` got a usable answer."""

    teacher: str
    entities: int
    labelled: int
    concepts: int


class LabelsFolder(ResultFolder[LabelsManifest]):
    manifest, manifest_type, kind, command, version = "labels.json", LabelsManifest, "a labels", "label", 1
    owned = LABELS

    @property
    def checkpoints(self) -> Location:
        return self.work / _ANSWERS

    def obstacle(self, finished: dict[str, str] | None) -> tuple[str, dict[str, str]] | None:
        found = super().obstacle(finished)
        if found and self._has_teacher(found[1]):
            raise KpceError(
                f"{self.folder} holds this teacher's labels of another sample. Pass --overwrite to keep those that are "
                "in this sample too and ask only for the rest, or choose another --out."
            )
        return found and ("unfinished labels" if finished is None else "labels made", found[1])

    def begin(self, overwrite: bool = False) -> None:
        """Keep what the same teacher has answered for another sample, whether that job was finished or not."""
        if self._has_teacher(self.begun_job()):
            write_json(self.work / "job.json", self.fingerprints)
        super().begin(overwrite)
        with suppress(DamagedError):
            if self._has_teacher(self.finished_job()):
                save_answers(self.work, self.fingerprints["teacher"], _read_excerpts(self.folder))

    def saved_answers(self) -> list[Excerpt]:
        """The answers so far. Those in a damaged file are left out, to be asked for again."""

        def read(file: Location) -> list[Excerpt]:
            try:
                return validated(list[Excerpt], read_json(file), file, REBUILD)
            except DamagedError:
                return []

        files = [self.checkpoints / name for name in list_files(self.checkpoints) if name.endswith(".json")]
        return [it for part in in_parallel(read, files) for it in part]

    def _has_teacher(self, job: dict[str, str] | None) -> bool:
        return (job or {}).get("teacher") == self.fingerprints["teacher"]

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
    """Have a teacher label some excerpts, unless `out` holds those very labels.

    Equal texts are asked about once, and not at all if the folder has this teacher's answer for them.
    """
    distinct = [*{it.key: it for it in excerpts}.values()]
    asked = fingerprint(sorted((it.key, len(it.text)) for it in distinct))
    target = LabelsFolder(out, {"input": asked, "teacher": teacher.fingerprint})
    return target.ensure(partial(_build, distinct, teacher, target, on_progress), overwrite, lock)


def save_answers(work: Location, teacher: str, excerpts: Sequence[Excerpt]) -> None:
    """Save answers from any thread, unless they are saved already or another teacher's job has taken the folder."""
    rows = [*map(asdict, excerpts)]
    file = work / _ANSWERS / f"{fingerprint(rows)[:20]}.json"
    if not file.is_file() and (read_json(work / "job.json") or {}).get("teacher") == teacher:
        write_json(file, rows)


def _build(
    excerpts: list[Excerpt], teacher: Teacher, target: LabelsFolder, on_progress: OnProgress, confirm: Confirm
) -> LabelsManifest:
    saved = {(it.key, it.text): it.concepts for it in target.saved_answers()}
    answers = {it.key: saved[it.key, it.text] for it in excerpts if (it.key, it.text) in saved}
    if waiting := [it for it in excerpts if it.key not in answers]:
        parts, stamp = teacher.label(waiting, target.work), target.fingerprints["teacher"]
        with closing(parts) if isinstance(parts, Generator) else nullcontext():
            for part in parts:
                confirm()
                save_answers(target.work, stamp, part)
                answers |= {it.key: it.concepts for it in part}
                on_progress(_LABELLING, len(answers), len(excerpts))
    if not (found := [it for it in answers.values() if it is not None]):
        remove_tree(target.checkpoints)
        raise KpceError(f"{teacher.name} gave no usable answer, so there are no labels.")
    rows = [asdict(replace(it, concepts=answers[it.key])) for it in excerpts]
    write_bytes(target.staged / LABELS, parquet_bytes(pa.Table.from_pylist(rows, _SCHEMA)))
    concepts = sum(it.score >= LIKELY for own in found for it in own)
    return LabelsManifest(teacher=teacher.name, entities=len(rows), labelled=len(found), concepts=concepts)


def read_labels(folder: Location) -> dict[str, Excerpt]:
    """The excerpts that have an answer, by their keys."""
    LabelsFolder.read(folder)
    return {it.key: it for it in _read_excerpts(folder) if it.concepts is not None}


def _read_excerpts(folder: Location) -> list[Excerpt]:
    with damage_in(folder / LABELS, REBUILD):
        return [
            Excerpt(**row | {"concepts": row["concepts"] and [Concept(**it) for it in row["concepts"]]})
            for row in read_parquet(folder / LABELS, _SCHEMA.names).to_pylist()
        ]
