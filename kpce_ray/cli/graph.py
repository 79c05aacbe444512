"""The commands `import`, `review`, `link` and `export`. Heavy imports wait until a command needs them."""

import threading
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, cast, get_args

import typer

import kpce_ray
from kpce_ray.cli import graph_summary as summary
from kpce_ray.cli.options import (
    Config,
    DecisionsOption,
    EdgesArgument,
    Out,
    Overrides,
    Overwrite,
    show,
    show_json,
    working,
)
from kpce_ray.errors import KpceError
from kpce_ray.records import ExportFilter, ExportFormat
from kpce_ray.stopping import until_stopped
from kpce_ray.storage.files import is_stream

if TYPE_CHECKING:
    from kpce_ray.api.options import Options

app = typer.Typer()

Format = StrEnum("Format", get_args(ExportFormat))  # type: ignore[misc]
Only = StrEnum("Only", get_args(ExportFilter))  # type: ignore[misc]


@app.command("import")
def import_(
    files: Annotated[list[str], typer.Argument(help="Dumps of DBpedia, Wikidata, a wiki or CN-DBpedia, or tables.")],
    out: Out,
    language: Annotated[str | None, typer.Option(help="Such as en. By default, that of most abstracts.")] = None,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Turn downloaded dumps into the entity table, joining abstracts with types across files."""
    with working(config, overrides, overwrite) as options:
        imported = kpce_ray.import_dumps(files, out, language=language, **options)
    show(summary.of_import(imported))


@app.command()
def review(
    output: EdgesArgument,
    size: Annotated[int, typer.Option(min=1, max=100_000, help="How many edges, or concepts, to offer.")] = 200,
    sheet: Annotated[str | None, typer.Option(help="Write the undecided edges of the sample to this CSV file.")] = None,
    concept_sheet: Annotated[str | None, typer.Option(help="Write the commonest undecided concepts there.")] = None,
    subclass_sheet: Annotated[str | None, typer.Option(help="Write the proposed subclass edges there.")] = None,
    type_sheet: Annotated[str | None, typer.Option(help="Write the undecided types of their sample there.")] = None,
    verdicts: Annotated[list[str] | None, typer.Option(help="A sheet that is filled in. Repeatable.")] = None,
    accept: Annotated[list[str] | None, typer.Option(help="A concept that is right everywhere. Repeatable.")] = None,
    reject: Annotated[list[str] | None, typer.Option(help="A concept that is wrong everywhere. Repeatable.")] = None,
    listing: Annotated[bool, typer.Option("--list", help="Print every decision, with its id.")] = False,
    undo: Annotated[list[str] | None, typer.Option(help="A decision's id, or a concept. Repeatable.")] = None,
    teach: Annotated[bool, typer.Option("--teach", help="Ask what would teach the model most, not the audit.")] = False,
    status: Annotated[bool, typer.Option("--status", help="Only print the precision so far.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the precision, or the list, as JSON.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The page's port. 0 picks a free one.")] = 0,
    decisions: DecisionsOption = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Audit samples of the new edges and types, on a local page or in a spreadsheet, and measure their precision."""
    options: Options = {"config": config, "settings": overrides}
    sheets = sheet, concept_sheet, subclass_sheet, type_sheet
    if not any([*sheets, verdicts, accept, reject, undo, listing, status, as_json]):
        page = kpce_ray.review_page(output, size=size, teach=teach, port=port, decisions=decisions, **options)
        with until_stopped(), page as url:
            show([f"Review at {url} and stop with Ctrl-C."])
            threading.Event().wait()
    result = kpce_ray.review(
        output,
        verdicts=verdicts,
        accept=accept or (),
        reject=reject or (),
        undo=undo or (),
        list_decisions=listing,
        teach=teach,
        size=size,
        sheet=sheet,
        concept_sheet=concept_sheet,
        subclass_sheet=subclass_sheet,
        type_sheet=type_sheet,
        decisions=decisions,
        **options,
    )
    is_piped = any(map(is_stream, result.sheets))
    show(summary.of_review_steps(result), error=as_json or is_piped)
    if as_json:
        show_json(result.decided.to_pylist() if listing else result.precision)
    else:
        show(summary.of_review(result, teach), error=is_piped)


@app.command()
def link(
    output: EdgesArgument,
    classes: Annotated[str, typer.Option(help="The folder of an import, an ontology, or a table of id and label.")],
    out: Annotated[str | None, typer.Option(help="For a table of edges, the folder to write.")] = None,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Match concepts to the graph's classes, and mark each edge as known, implied or new."""
    from kpce_ray.api.edges import is_output

    if not out and not is_output(output):
        raise KpceError(f"{output} is not an output, so give --out, the folder for its edges and links.")
    with working(config, overrides, overwrite) as options:
        linked = kpce_ray.link(output, classes, out=out, **options)
    show(summary.of_links(linked))


@app.command()
def export(
    output: EdgesArgument,
    form: Annotated[Format, typer.Option("--format", case_sensitive=False)],
    out: Annotated[str, typer.Option(help="The file to write or, for neo4j, the folder.")],
    only: Annotated[list[Only] | None, typer.Option(help="Leave out the other edges. Repeatable.")] = None,
    decisions: DecisionsOption = None,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the edges and types for a graph to load, without those that were rejected."""
    filters: Any = [it.value for it in only or ()]
    options: Options = {"config": config, "settings": overrides, "overwrite": overwrite}
    written = kpce_ray.export(
        output, out, format=cast(ExportFormat, form.value), only=filters, decisions=decisions, **options
    )
    show(summary.of_export(written), error=is_stream(written.out))
