"""`kpce import` from end to end: workers parse the dumps, and the driver joins them on its disk."""

from collections.abc import Iterator

import pyarrow as pa

from kpce_ray.errors import KpceError
from kpce_ray.execution.executor import Executor
from kpce_ray.importing.folder import ImportFolder, ImportManifest
from kpce_ray.importing.joining import JoinedStatements
from kpce_ray.importing.scanning import find_dumps, scan, usual_language
from kpce_ray.storage.files import Location, check_outside, fingerprint, in_parallel
from kpce_ray.storage.locks import Confirm
from kpce_ray.tables.dumps.chunks import CHUNK_CHARS, Chunk, InputFile
from kpce_ray.tables.dumps.statements import STATEMENTS
from kpce_ray.tables.dumps.tally import Tally
from kpce_ray.tables.scratch import scratch
from kpce_ray.tables.shards import CHANGED

_READING = "Reading records"


def import_files(
    paths: list[Location], out: Location, language: str | None, executor: Executor, overwrite: bool
) -> ImportManifest:
    """Write the entity table to `out`, unless one made from the same input and settings is already there."""
    check_outside(out, *paths)
    settings, dumps = executor.settings, find_dumps(paths, executor.settings.input)
    language, stamps = (language or usual_language(dumps)).lower(), in_parallel(InputFile.stamp, dumps)
    used = settings.input.as_dict("columns", "encoding", "concept_separator")
    target = ImportFolder(out, {"input": fingerprint(stamps), "language": language, "settings": fingerprint(used)})

    def build(_: Confirm) -> ImportManifest:
        with scratch() as db:
            with executor.session():
                db.load("statements", STATEMENTS, _scanned(dumps, target, tally := Tally(), executor))
            if in_parallel(InputFile.stamp, dumps) != stamps:
                raise KpceError(CHANGED)
            manifest = target.write(JoinedStatements(db), tally, settings.labels, executor.on_progress)
        if not manifest.profile["rows"]:
            raise KpceError("\n  ".join(_why_empty(manifest)))
        return manifest

    return target.ensure(build, overwrite)


def _scanned(dumps: list[InputFile], target: ImportFolder, tally: Tally, executor: Executor) -> Iterator[pa.Table]:
    def work(chunk: Chunk) -> tuple[pa.Table, Tally]:
        target.check_visible()
        return scan(chunk, target.fingerprints["language"], target.notes)

    for table, own in executor.map_parts(dumps, InputFile.chunks, work, CHUNK_CHARS):
        tally.add(vars(own))
        executor.on_progress(_READING, tally.records.total(), None)
        yield table
    executor.on_progress(_READING, tally.records.total(), tally.records.total())


def _why_empty(found: ImportManifest) -> Iterator[str]:
    wanted = found.chosen_language
    yield f"None of {found.records:,} records gives an abstract or other text in the language {wanted!r}."
    yield from (f"{count:,} abstracts are in {other!r} (--language)" for other, count in [*found.language.items()][:5])
    yield from (f"{count:,} set aside: {reason}" for reason, count in found.aside.items())
    if found.without_text:
        yield f"{found.without_text:,} entities have only types. Give the file of abstracts too."
    if found.classes and not found.language:
        yield "An ontology with no definitions needs no import: give the file itself as --classes."
    yield from found.first_rejects
