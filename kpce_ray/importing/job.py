"""`kpce import` from end to end: workers parse the dumps, the driver joins them, and workers make the entities."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from kpce_ray.errors import KpceError
from kpce_ray.execution.executor import Executor
from kpce_ray.execution.machine import count_cores
from kpce_ray.execution.scan import Scan
from kpce_ray.importing.folder import ImportFolder, ImportManifest
from kpce_ray.importing.graphs import sieve_for
from kpce_ray.importing.joining import JoinedStatements
from kpce_ray.importing.previews import FilePreviews
from kpce_ray.importing.scanning import find_dumps, scan, usual_language
from kpce_ray.languages.codes import ENGLISH
from kpce_ray.storage.files import Location, check_outside, fingerprint, in_parallel
from kpce_ray.storage.locks import Confirm
from kpce_ray.tables.dumps.chunks import InputFile
from kpce_ray.tables.dumps.markup import ALGORITHM, LOCAL_ALGORITHM
from kpce_ray.tables.dumps.statements import STATEMENTS, main_language
from kpce_ray.tables.journal import journalled_scratch
from kpce_ray.tables.parquet import conformed
from kpce_ray.tables.shards import CHANGED

_READING, _LOADING = "Reading records", "Loading records"
_STEPS = {"steps": "2"}  # Raise it when the join's statements change, since its journal knows them only by number.


def import_files(
    paths: list[Location], out: Location, language: str | None, executor: Executor, overwrite: bool
) -> ImportManifest:
    """Write the entity table to `out`, unless one made from the same input and settings is already there."""
    check_outside(out, *paths)
    settings, dumps = executor.settings, find_dumps(paths, executor.settings.input)
    language, stamps = (language or usual_language(dumps)).lower(), in_parallel(InputFile.stamp, dumps)
    used = settings.input.as_dict("columns", "encoding", "concept_separator")
    if used["columns"]["language"] == "language":
        del used["columns"]["language"]
    used |= {"language": settings.input.language} if settings.input.language else {}
    used |= {} if settings.input.similar_columns else {"similar_columns": False}  # Stored imports lack these defaults.
    fingerprints = {"input": fingerprint(stamps), "language": language, "settings": fingerprint(used)}
    previews = FilePreviews(dumps, language)
    algorithm = ALGORITHM if main_language(language) == ENGLISH else LOCAL_ALGORITHM
    target = ImportFolder(out, fingerprints | (algorithm if previews.wikis else {}))
    reading = Scan(
        "dumps", _READING, dumps, partial(scan, language=language, wikis=previews.wikis), sieve_for(language)
    )
    if not target.is_here:
        previews.check()

    def shown(batches: list[Iterator[pa.Table]]) -> Iterator[Iterator[pa.Table]]:
        for done, batch in enumerate(batches, 1):
            yield (conformed(it, STATEMENTS) for it in batch)  # An earlier release may have read some parts.
            executor.on_progress(_LOADING, done, len(batches))

    def build(confirm: Confirm) -> ImportManifest:
        if (target.staged / target.manifest).is_file():  # The files had begun to move in.
            return target.read(target.staged)
        with executor.session():
            scanned = reading.run(target, target.notes, executor, confirm)
            if in_parallel(InputFile.stamp, dumps) != stamps:
                raise KpceError(CHANGED)
            with journalled_scratch(out, target.fingerprints | _STEPS) as db:
                db.load_batches("statements", STATEMENTS, shown(scanned.batches()))
                db.make_room(db.count("statements"), count_cores())
                manifest = target.write(JoinedStatements(db, language), scanned.tally, executor, confirm)
        if not manifest.profile["rows"]:
            raise KpceError("\n  ".join(_why_empty(manifest)))
        return manifest

    return target.ensure(build, overwrite)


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
