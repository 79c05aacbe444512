"""Merges the tables of many tasks into one, and stores the sum so far, from which a killed job goes on."""

import json
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

import pyarrow as pa

from kpce_ray.storage.files import Location, write_bytes
from kpce_ray.storage.locks import Confirm
from kpce_ray.tables.parquet import parquet_bytes, read_parquet

Task = TypeVar("Task")
Work: TypeAlias = Callable[[dict[int, Task]], Iterable[tuple[int, pa.Table]]]

_LEAST_MERGED_ROWS = 2**20


@dataclass(frozen=True)
class Folds:
    """The sums of one job, each of which is stored in `folder` every `seconds` and when it is whole."""

    folder: Location
    seconds: float
    confirm: Confirm

    def fold(
        self, name: str, tasks: Sequence[Task], work: Work[Task], merge: Callable[[pa.Table], pa.Table] = lambda it: it
    ) -> pa.Table:
        """Return the merged tables of one or more tasks, which must be the same in every run.

        `work` gets the unfinished tasks by number, and yields each number with its table, in any order. Tables are
        merged whenever their rows have doubled, which keeps the work linear.
        """
        file, left, tables = self.folder / f"fold-{name}.parquet", set(range(len(tasks))), []
        if file.is_file():
            stored = read_parquet(file)
            left, tables = {*json.loads(stored.schema.metadata[b"left"])}, [stored.replace_schema_metadata()]
        rows, merged, saved = 0, _LEAST_MERGED_ROWS, time.monotonic()
        for number, table in work({it: tasks[it] for it in sorted(left)}) if left else ():
            left.remove(number)
            tables.append(table)
            is_due = not left or time.monotonic() - saved >= self.seconds
            if (rows := rows + len(table)) > merged or is_due:
                tables = [merge(pa.concat_tables(tables))]
                rows, merged = 0, max(len(tables[0]), _LEAST_MERGED_ROWS)
            if is_due:
                content = parquet_bytes(tables[0].replace_schema_metadata({"left": json.dumps(sorted(left))}))
                self.confirm()
                write_bytes(file, content)
                saved = time.monotonic()
        return tables[0]
