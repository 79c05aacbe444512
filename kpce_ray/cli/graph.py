"""The commands around extraction: dumps in, and checked edges out. Heavy imports wait until one needs them."""

import json
import socket
from dataclasses import asdict
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from kpce_ray.cli.options import Config, Decided, Out, OutputArgument, Overrides, Overwrite, show
from kpce_ray.errors import KpceError
from kpce_ray.stopping import until_stopped

if TYPE_CHECKING:
    from kpce_ray.decisions.discovery import GraphDecisions
    from kpce_ray.graph.review.audit import Audit
    from kpce_ray.storage.files import Location

app = typer.Typer()

Format = StrEnum("Format", "ntriples nquads neo4j quickstatements csv")
Only = StrEnum("Only", "new accepted added removed")


@app.command("import")
def import_(
    files: Annotated[list[str], typer.Argument(help="Dumps of DBpedia, Wikidata, a wiki or CN-DBpedia, or tables.")],
    out: Out,
    language: Annotated[str | None, typer.Option(help="Such as en. By default, that of most abstracts.")] = None,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Turn downloads into the entity table, joining abstracts with types across files."""
    from kpce_ray.cli.graph_summary import import_summary
    from kpce_ray.cli.progress import show_progress
    from kpce_ray.config import load_settings
    from kpce_ray.importing.job import import_dumps
    from kpce_ray.storage.files import locate

    settings, folder = load_settings(config, overrides or ()), locate(out)
    with show_progress() as on_progress:
        card = import_dumps([*map(locate, files)], folder, language, settings, overwrite, on_progress)
    show(import_summary(folder, card))


@app.command()
def review(
    output: OutputArgument,
    size: Annotated[int, typer.Option(min=1, max=100_000, help="How many edges, or concepts, to offer.")] = 200,
    sheet: Annotated[str | None, typer.Option(help="Write the undecided edges of the sample to this CSV file.")] = None,
    concept_sheet: Annotated[str | None, typer.Option(help="Write the commonest undecided concepts there.")] = None,
    subclass_sheet: Annotated[str | None, typer.Option(help="Write the proposed subclass edges there.")] = None,
    verdicts: Annotated[list[str] | None, typer.Option(help="A sheet that is filled in. Repeatable.")] = None,
    accept: Annotated[list[str] | None, typer.Option(help="A concept that is right everywhere. Repeatable.")] = None,
    reject: Annotated[list[str] | None, typer.Option(help="A concept that is wrong everywhere. Repeatable.")] = None,
    status: Annotated[bool, typer.Option("--status", help="Only print the precision so far.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print that as JSON.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Of the page. 0 is any that is free.")] = 0,
    decisions: Decided = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Audit a random sample of the new edges, on a local page or in a spreadsheet, and measure their precision."""
    from kpce_ray.config import load_settings
    from kpce_ray.decisions.discovery import GraphDecisions
    from kpce_ray.graph.review import sheets
    from kpce_ray.graph.review.audit import audit
    from kpce_ray.languages.text import concept_key
    from kpce_ray.outputs import finished
    from kpce_ray.storage.files import locate

    encoding, source = (
        load_settings(config, overrides or ()).input.encoding,
        finished.FinishedOutput.open(locate(output)),
    )
    store, right, wrong = GraphDecisions(source, locate(decisions) if decisions else None), accept or [], reject or []
    if {*map(concept_key, right)} & {*map(concept_key, wrong)}:
        raise KpceError("A concept cannot be both accepted and rejected.")
    with audit(source, store.read()) as drawn:
        if verdicts or right or wrong:
            with store.editing() as made:
                taken = sheets.take_verdicts([*map(locate, verdicts)], encoding, drawn, made) if verdicts else 0
                for concept in [*right, *wrong]:
                    made.set_concept(concept, concept in right)
            show([f"Took {taken:,} verdicts."] if verdicts else [], error=as_json)
        drawn.draw(size, made := store.read())
        show((drawn.effect_of(concept, concept in right) for concept in [*right, *wrong]), error=as_json)
        if sheet:
            edges = drawn.undecided_edges(size)
            _write_sheet(locate(sheet), sheets.edge_sheet(edges, drawn.is_linked), len(edges), as_json)
        if concept_sheet:
            concepts = drawn.undecided_concepts(size)
            _write_sheet(locate(concept_sheet), sheets.concept_sheet(concepts, drawn.is_linked), len(concepts), as_json)
        if subclass_sheet:
            proposals = drawn.proposals("accepted ISNULL", size)
            _write_sheet(locate(subclass_sheet), sheets.subclass_sheet(proposals), len(proposals), as_json)
        if not (sheet or concept_sheet or subclass_sheet or verdicts or right or wrong or status or as_json):
            _serve(drawn, size, store, port)
            made = store.read()
        precision, folder = drawn.precision(made), store.folder
    if as_json:
        print(json.dumps(asdict(precision), indent=2))
    else:
        show(
            [
                str(precision),
                f"{folder} holds decisions on {len(made.edges):,} edges and {len(made.concepts):,} concepts.",
            ]
        )


@app.command()
def link(
    output: OutputArgument,
    classes: Annotated[str, typer.Option(help="A folder that `kpce import` wrote, or a table of id and label.")],
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Match concepts to the graph's classes, and mark each edge as known, implied or new."""
    from kpce_ray.cli.graph_summary import link_summary
    from kpce_ray.cli.progress import show_progress
    from kpce_ray.config import load_settings
    from kpce_ray.graph.linking.links import link_output
    from kpce_ray.outputs import finished
    from kpce_ray.storage.files import locate
    from kpce_ray.tables.classes import read_classes

    settings, source = load_settings(config, overrides or ()), finished.FinishedOutput.open(locate(output))
    with show_progress() as on_progress:
        card = link_output(source, read_classes(locate(classes), settings.input), on_progress)
    show(link_summary(source.folder, card))


@app.command()
def export(
    output: OutputArgument,
    form: Annotated[Format, typer.Option("--format", case_sensitive=False)],
    out: Annotated[str, typer.Option(help="The file to write or, for neo4j, the folder.")],
    only: Annotated[list[Only] | None, typer.Option(help="Leave out the other edges. Repeatable.")] = None,
    decisions: Decided = None,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the edges for a graph to load, without those that were rejected."""
    from kpce_ray.cli.graph_summary import export_summary
    from kpce_ray.config import load_settings
    from kpce_ray.decisions.discovery import GraphDecisions
    from kpce_ray.decisions.store import Decisions
    from kpce_ray.graph.export import job as exporting
    from kpce_ray.outputs import finished
    from kpce_ray.storage.files import is_stream, locate

    settings, source = load_settings(config, overrides or ()), finished.FinishedOutput.open(locate(output))
    if decisions:
        Decisions.read(locate(decisions), must_exist=True)
    store, filters = GraphDecisions(source, locate(decisions) if decisions else None), [it.value for it in only or ()]
    counts = exporting.export(
        source, form.value, locate(out), filters, made := store.read(), settings.export, overwrite
    )
    show(export_summary(locate(out), counts, store.folder if made else None), error=is_stream(locate(out)))


def _write_sheet(file: "Location", content: bytes, rows: int, quiet: bool) -> None:
    from kpce_ray.storage.files import is_stream, write_bytes

    if file.is_file() and not is_stream(file) and file.read_bytes() != content:
        raise KpceError(f"{file} may hold verdicts, so it is never written over. Choose another name.")
    write_bytes(file, content)
    show(
        [f"{file} has {rows:,} rows. Write yes or no under verdict, and give it back with --verdicts."],
        error=quiet or is_stream(file),
    )


def _serve(audit: "Audit", size: int, store: "GraphDecisions", port: int) -> None:
    import uvicorn

    from kpce_ray.graph.review.page import review_app

    application, path = review_app(audit, size, store)
    with socket.create_server(("127.0.0.1", port)) as listener, until_stopped():
        show([f"Review at http://127.0.0.1:{listener.getsockname()[1]}{path} and stop with Ctrl-C."])
        uvicorn.Server(uvicorn.Config(application, log_level="error")).run([listener])
