"""The options and the printing functions that the commands share."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kpce_ray.languages.text import printable

if TYPE_CHECKING:
    from kpce_ray.api.options import Options

Out = Annotated[str, typer.Option(help="The folder to write.")]
OutputArgument = Annotated[str, typer.Argument(help="A folder that `kpce complete` or `kpce run` wrote.")]
EdgesArgument = Annotated[str, typer.Argument(help="An output's folder, or any table with entity_id and concept.")]
DecisionsOption = Annotated[
    str | None, typer.Option(help="The folder of decisions, in place of the graph's own beside OUTPUT.")
]
Config = Annotated[str | None, typer.Option(help="A YAML file of settings.")]
Overrides = Annotated[list[str] | None, typer.Option("--set", help="One setting, as key=value. Repeatable.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what a different run left in the folder.")]


@contextmanager
def working(config: str | None, overrides: list[str] | None, overwrite: bool = False) -> Iterator["Options"]:
    """Show progress during a block, and yield the options to pass to an API function."""
    from kpce_ray.cli.progress import show_progress

    with show_progress() as on_progress:
        yield {"config": config, "settings": overrides, "overwrite": overwrite, "on_progress": on_progress}


def show_json(value: Any) -> None:
    print(json.dumps(value, ensure_ascii=False, indent=2, default=asdict))


def show(lines: Iterable[str], *, error: bool = False) -> None:
    for line in lines:
        typer.echo(printable(line), err=error)


def show_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print a table at its full width, so that no figure is wrapped or cut."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*header, box=None, padding=(0, 0, 0, 2))
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    show([title])
    Console(width=10_000).print(table, "")
