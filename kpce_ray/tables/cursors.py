"""Where a table's reader begins, and what it tells a job that may later want to go on from the middle."""

from dataclasses import dataclass, field

from kpce_ray.tables.lists import SeparatorCheck


@dataclass
class Cursor:
    """A reader keeps its `checks` of separators up to date.

    Parquet, a workbook and a JSON document are not read line by line. Their readers set `counts_rows`, and begin at
    `row`. The rows of a workbook's sheets are counted on from the numbers in `sheets`.
    """

    row: int = 1
    checks: dict[str, SeparatorCheck] = field(default_factory=dict)
    counts_rows: bool = False
    sheets: dict[str, int] = field(default_factory=dict)

    def place(self, source: str, line: int) -> int:
        """A number for a record that grows all through its file."""
        return self.sheets.get(source, 0) + line
