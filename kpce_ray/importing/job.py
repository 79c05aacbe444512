"""`kpce import` from end to end: Ray Data parses the dumps, and the driver joins them on its disk."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from kpce_ray.cluster.session import ray_session
from kpce_ray.config import Settings
from kpce_ray.errors import KpceError
from kpce_ray.importing.folder import ImportFolder
from kpce_ray.importing.joining import JoinedStatements
from kpce_ray.importing.scanning import find_dumps, scan, usual_language
from kpce_ray.importing.statements import STATEMENTS
from kpce_ray.records import OnProgress
from kpce_ray.storage.files import Location, check_outside, fingerprint, in_parallel
from kpce_ray.storage.locks import exclusive
from kpce_ray.tables.dumps.chunks import Chunk, InputFile
from kpce_ray.tables.dumps.tally import Tally
from kpce_ray.tables.scratch import scratch

_READING = "Reading records"


def import_dumps(
    paths: list[Location],
    out: Location,
    language: str | None,
    settings: Settings,
    overwrite: bool = False,
    on_progress: OnProgress = lambda *_: None,
) -> dict[str, Any]:
    """Write the entity table, unless this very one is there, and return its card."""
    check_outside(out, *paths)
    dumps = find_dumps(paths, settings.input)
    language, stamps = (language or usual_language(dumps)).lower(), in_parallel(InputFile.stamp, dumps)
    used = settings.input.as_dict("columns", "encoding", "concept_separator")
    target = ImportFolder(out, {"input": fingerprint(stamps), "language": language, "settings": fingerprint(used)})
    with exclusive(out) as confirm, scratch() as db:
        if not target.is_due(overwrite):
            return target.read(out)
        target.begin()
        tally = Tally()
        with ray_session(settings, on_progress):
            db.load("statements", STATEMENTS, _scanned(dumps, language, target, tally, on_progress))
        if in_parallel(InputFile.stamp, dumps) != stamps:
            raise KpceError("The input changed while it was being read. Run again when nothing is writing to it.")
        fields = target.write(JoinedStatements(db), tally, settings.labels, on_progress)
        if not fields["profile"]["rows"]:
            raise KpceError("\n  ".join(_why_empty(fields, language)))
        return target.publish({"chosen_language": language, **fields}, confirm)


def _scanned(
    dumps: list[InputFile], language: str, target: ImportFolder, tally: Tally, on_progress: OnProgress
) -> Iterator[pa.Table]:
    from kpce_ray.cluster.datasets import map_chunks

    def work(chunk: Chunk) -> tuple[pa.Table, Tally]:
        target.check_visible()
        return scan(chunk, language, target.notes)

    for table, own in map_chunks(dumps, work):
        tally.add(vars(own))
        on_progress(_READING, tally.records.total(), None)
        yield table
    on_progress(_READING, tally.records.total(), tally.records.total())


def _why_empty(fields: dict[str, Any], language: str) -> Iterator[str]:
    yield f"None of {fields['records']:,} records gives an abstract or a description in the language {language!r}."
    yield from (
        f"{count:,} abstracts are in {other!r} (--language)" for other, count in [*fields["language"].items()][:5]
    )
    yield from (f"{count:,} set aside: {reason}" for reason, count in fields["aside"].items())
    if fields["without_text"]:
        yield f"{fields['without_text']:,} entities have only types. Give the file of abstracts too."
    yield from fields["first_rejects"]
