"""A scratch database that outlives an interrupted job, and skips the statements that it has already run."""

import json
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import pyarrow as pa

from kpce_ray.errors import KpceError
from kpce_ray.storage.files import Location, fingerprint, list_files, remove_all, remove_tree
from kpce_ray.tables.scratch import Scratch, connected, up_to

_LOADED_BYTES = 2**26


class JournalledScratch(Scratch):
    """Each statement of `run` is a step, which is committed with its result. A step that is done only returns that.

    A resumed job must therefore ask for the same steps in the same order. `tables` and `rows` are not steps, and see
    the database as the latest step of any run left it.
    """

    def __init__(self, connection: Any) -> None:
        super().__init__(connection)
        super().run("CREATE TABLE IF NOT EXISTS journal (step BIGINT, result VARCHAR)")
        self._results, self._step = dict(super().run("FROM journal")), 0

    def run(self, query: str, *parameters: Any) -> list[tuple[Any, ...]]:
        run, statements = super().run, self._connection.extract_statements(query)
        *_, rows = (self._once(partial(run, statement.query, *parameters)) for statement in statements)
        return [*map(tuple, rows)]

    def load_batches(self, name: str, schema: pa.Schema, batches: Iterable[Iterable[pa.Table]]) -> None:
        """Load each batch of tables in one step. A batch that is already loaded is not read.

        Rows are sorted by their first column, a stretch at a time, so a query for a range of it skips most of the disk.
        """
        self._once(partial(self.load, name, schema, []))
        self._connection.execute("SET preserve_insertion_order = false")  # Then all threads can load one table.
        for tables in batches:
            stretches = map(pa.concat_tables, up_to(_LOADED_BYTES, tables))
            self._once(partial(self.insert, name, stretches, schema.names[0]))

    def _once(self, action: Callable[[], Any]) -> Any:
        self._step += 1
        if self._step not in self._results:
            self._connection.begin()
            self._results[self._step] = result = json.dumps(action())
            super().run("INSERT INTO journal VALUES (?, ?)", self._step, result)
            self._connection.commit()
        return json.loads(self._results[self._step])


@contextmanager
def journalled_scratch(out: Location, job: dict[str, str]) -> Iterator[JournalledScratch]:
    """Open the database of the job that writes to `out`, in the place of any other job's.

    It is removed when the block ends well, and when the database or a disk fails. Any other error leaves it.
    """
    import duckdb

    folder = _private_folder(f"kpce-join-{fingerprint([str(out), os.geteuid()])[:16]}")
    file = folder / f"{fingerprint([job, version('kpce-ray'), duckdb.__version__])[:16]}.db"
    kept = {file.name, f"{file.name}.wal"} if file.exists() and _opens(file) else set()
    remove_all(folder, {*list_files(folder)} - kept)
    with connected(file) as connection:
        try:
            yield JournalledScratch(connection)
        except (duckdb.Error, OSError):
            remove_tree(folder)
            raise
    remove_tree(folder)


def _opens(file: Path) -> bool:
    import duckdb

    with suppress(duckdb.Error, KpceError), connected(file):
        return True
    return False


def _private_folder(name: str) -> Path:
    """The folder of this name under TMPDIR. If it cannot be made, or others could change it, a temporary one."""
    folder = Path(os.environ.get("TMPDIR") or "/tmp") / name  # `tempfile` has a folder that ends with the command.
    with suppress(OSError):
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and not status.st_mode & 0o077:
            return folder
    return Path(mkdtemp())
