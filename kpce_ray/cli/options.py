"""What the commands share."""

from collections.abc import Iterable
from typing import Annotated

import regex
import typer

Out = Annotated[str, typer.Option(help="The folder to write.")]
Config = Annotated[str | None, typer.Option(help="A YAML file of settings.")]
Overrides = Annotated[list[str] | None, typer.Option("--set", help="One setting, as key=value. Repeatable.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what a different run left in the folder.")]


def show(lines: Iterable[str], *, error: bool = False) -> None:
    for line in lines:
        typer.echo(printable(line), err=error)


def printable(text: str) -> str:
    """Show control characters as escapes, so that users' text cannot drive a terminal."""
    return regex.sub(r"[\p{Cc}\p{Bidi_Control}]", lambda match: ascii(match[0])[1:-1], text)
