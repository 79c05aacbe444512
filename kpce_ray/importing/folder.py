"""The folder that `kpce import` writes: the entity table, and an `_import` subfolder that table readers skip."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import pyarrow as pa

from kpce_ray.errors import damage_in
from kpce_ray.execution.executor import Executor
from kpce_ray.execution.machine import count_cores
from kpce_ray.importing.entities import EntityMaker, Made
from kpce_ray.importing.joining import JoinedStatements
from kpce_ray.importing.profile import ImportProfile, Profile
from kpce_ray.storage.files import Location, in_parallel, write_bytes
from kpce_ray.storage.locks import Confirm
from kpce_ray.storage.manifests import Manifest
from kpce_ray.storage.results import ResultFolder
from kpce_ray.tables.dumps.tally import ASIDE, FileEntry, Tally
from kpce_ray.tables.hierarchy import CLASSES
from kpce_ray.tables.parquet import parquet_bytes, rejects_table
from kpce_ray.tables.scratch import BATCH_ROWS, in_batches, table_of, up_to
from kpce_ray.tables.sources import IMPORT_CARD, IMPORT_NOTES

_TEXTS = pa.list_(pa.string())
_ENTITIES = pa.schema(
    dict.fromkeys(["id", "name", "abstract"], pa.string())
    | dict.fromkeys(["concepts", "instance_of", "subclass_of"], _TEXTS)
    | {"is_class": pa.bool_(), "former_ids": _TEXTS, "url": pa.string(), "concept_ids": _TEXTS}
    | {"language": pa.string()}
)
_JOINING = "Joining"
_WAVE_BYTES = 2**25 * min(count_cores(), 8)  # The driver holds so many bytes of statements for the workers at once.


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

    def write(self, joined: JoinedStatements, tally: Tally, executor: Executor, confirm: Confirm) -> ImportManifest:
        """Stage the entities and classes that are not staged yet, and return the manifest that describes all."""
        from pydantic import TypeAdapter

        receipt, form, done = self.work / "written.json", TypeAdapter(_Written), _Written()
        if receipt.is_file():
            with damage_in(receipt, "Delete it, and run the command again."):
                done = form.validate_json(receipt.read_bytes())

        def stage(files: dict[str, tuple[bytes, int]]) -> None:
            confirm()
            in_parallel(lambda name: write_bytes(self.staged / name, files[name][0]), [*files])
            done.files |= {name: {"rows": rows} for name, (_, rows) in files.items()}
            write_bytes(receipt, form.dump_json(done))

        executor.on_progress(_JOINING, done.passed.subjects, joined.with_text)
        for wave in up_to(_WAVE_BYTES, joined.statements(done.passed.subjects, BATCH_ROWS)):
            numbered, work, files = [*enumerate(wave, len(done.files))], partial(_file, joined.maker), {}
            found = dict(executor.map(numbered, work) if len(wave) > 1 else map(work, numbered))
            for number, _ in numbered:
                content, profile, made = found[number]
                done.aside.leave_out(self.notes, f"joined-{number:05}", ASIDE, rejects_table(made.aside))
                done.profile.add(profile)
                done.passed.subjects += made.subjects
                done.passed.unlabelled_types += made.unlabelled_types
                files[f"part-{number:05}.parquet"] = content, profile.lengths.total()
            stage(files)
            executor.on_progress(_JOINING, min(done.passed.subjects, joined.with_text - 1), joined.with_text)
        done.passed.left_out += len(aside := joined.left_out(done.passed.left_out))
        done.aside.leave_out(self.notes, "joined-last", ASIDE, rejects_table(aside))
        for some in in_batches(joined.classes(done.classes), BATCH_ROWS):
            name = f"{IMPORT_NOTES}/classes/part-{done.classes // BATCH_ROWS:05}.parquet"
            done.classes += len(some)
            stage({name: (parquet_bytes(table_of(some, CLASSES)), len(some))})
        executor.on_progress(_JOINING, joined.with_text, joined.with_text)
        tally.add(vars(done.aside))
        return ImportManifest(
            chosen_language=self.fingerprints["language"],
            text=joined.text,
            profile=done.profile.figures(executor.settings.labels),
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


class _File(NamedTuple):
    """A file of entities, as a worker made it. `made` has lost its entities, which the driver does not need."""

    content: bytes
    profile: Profile
    made: Made


def _file(maker: EntityMaker, numbered: tuple[int, pa.Table]) -> tuple[int, _File]:
    made = maker(numbered[1])
    table = table_of([*map(attrgetter(*_ENTITIES.names), made.entities)], _ENTITIES)
    return numbered[0], _File(parquet_bytes(table), Profile.of(made.entities), replace(made, entities=[]))


@dataclass
class _Passed:
    """How far a join has come: the rows set aside, the subjects written, and the types that had no label."""

    left_out: int = 0
    subjects: int = 0
    unlabelled_types: int = 0


@dataclass
class _Written:
    """How far the writing has come. It is stored after each wave, so that an interrupted import goes on from there."""

    passed: _Passed = field(default_factory=_Passed)
    classes: int = 0
    files: dict[str, FileEntry] = field(default_factory=dict)
    aside: Tally = field(default_factory=Tally)
    profile: Profile = field(default_factory=Profile)
