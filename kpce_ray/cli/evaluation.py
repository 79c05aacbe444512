"""The commands that measure edges, and choose their threshold."""

from dataclasses import replace
from typing import Annotated

import typer

import kpce_ray
from kpce_ray.cli import graph_summary, summary
from kpce_ray.cli.options import (
    Config,
    DecisionsOption,
    Out,
    OutputArgument,
    Overrides,
    Overwrite,
    show,
    show_json,
    show_table,
    working,
)
from kpce_ray.errors import KpceError
from kpce_ray.storage.files import locate

app = typer.Typer()

_REVIEWS = "A table of entity_id, concept and verdict (yes or no). Repeatable."


@app.command()
def evaluate(
    entities: Annotated[str, typer.Argument(help="The entities to score on, which no model has trained on.")],
    out: Out,
    runs: Annotated[list[str] | None, typer.Argument(help="Outputs, models or tables of edges to compare.")] = None,
    reviews: Annotated[list[str] | None, typer.Option(help=_REVIEWS)] = None,
    model: Annotated[str | None, typer.Option(help="A model to score and to look into.")] = None,
    train: Annotated[str | None, typer.Option(help="Entities on which to train a model and its ablations.")] = None,
    ablation: Annotated[list[str] | None, typer.Option(help="no-prompt, lda or paper. Repeatable.")] = None,
    encoder: Annotated[list[str] | None, typer.Option(help="Another encoder, as an ablation. Repeatable.")] = None,
    transfer: Annotated[str | None, typer.Option(help="Entities of another domain, to adapt the model to.")] = None,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Score runs side by side, with concept bias, ablations and domain transfer."""
    with working(config, overrides, overwrite) as options:
        from kpce_ray.evaluation.report import PAGE
        from kpce_ray.evaluation.tables import tables

        report = kpce_ray.evaluate(
            entities,
            out,
            runs=runs or (),
            reviews=reviews or (),
            model=model,
            train=train,
            ablations=ablation or (),
            encoders=encoder or (),
            transfer=transfer,
            **options,
        )
    for table in tables(report):
        show_table(*table)
    show([f"Tables and figures: {locate(out) / PAGE}"])
    if sheet := report.review_sheet:
        show([f"To judge the unreviewed edges, fill in {locate(out) / sheet} from the top, and add it with --reviews."])


@app.command()
def calibrate(
    output: OutputArgument,
    reviews: Annotated[list[str] | None, typer.Option(help=f"{_REVIEWS} By default, `kpce review`'s audit.")] = None,
    decisions: DecisionsOption = None,
    precision: Annotated[float, typer.Option(help="The share of new edges that must be right.")] = 0.95,
    confidence: Annotated[float, typer.Option(help="How sure the promise must be.")] = 0.95,
    out: Annotated[str | None, typer.Option(help="A folder for the output at the chosen threshold.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the lowest thresholds at which new edges and types reach a precision, from verdicts on random samples."""
    with working(config, overrides, overwrite) as options:
        result = kpce_ray.calibrate(
            output, precision=precision, confidence=confidence, reviews=reviews, decisions=decisions, out=out, **options
        )
    if as_json:
        show_json(replace(result, output=None))
    for kind, part in result.parts.items():
        if not as_json:
            show_table(*graph_summary.of_levels(part, kind))
        show(graph_summary.of_calibration(part, part.new_now, kind), error=as_json)
    if result.shortfall:
        raise KpceError(result.shortfall)
    if result.output:
        show(summary.of_output(result.output), error=as_json)


@app.command()
def rethreshold(
    output: OutputArgument,
    out: Out,
    threshold: Annotated[float | None, typer.Option(help="The score that an edge needs.")] = None,
    type_threshold: Annotated[float | None, typer.Option(help="The score that a type needs.")] = None,
    decisions: DecisionsOption = None,
    overwrite: Overwrite = False,
) -> None:
    """Write an output again at another threshold, without running a model."""
    with working(None, None, overwrite) as options:
        derived = kpce_ray.rethreshold(
            output, threshold, out, type_threshold=type_threshold, decisions=decisions, **options
        )
    show(summary.of_output(derived))
