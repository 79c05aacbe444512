"""The commands that measure edges, and choose their threshold."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from kpce_ray.cli.options import Config, Decided, Out, OutputArgument, Overrides, Overwrite, show, show_table
from kpce_ray.errors import KpceError

if TYPE_CHECKING:
    from kpce_ray.graph.review.calibration import Calibration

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
    from kpce_ray.cli.progress import show_progress
    from kpce_ray.config import load_settings
    from kpce_ray.storage.files import locate

    settings, folder = load_settings(config, overrides or ()), locate(out)
    with show_progress() as on_progress:
        from kpce_ray.evaluation.job import Evaluation
        from kpce_ray.evaluation.report import PAGE
        from kpce_ray.evaluation.tables import tables

        report = Evaluation(
            locate(entities),
            folder,
            settings,
            runs={run: locate(run) for run in runs or ()},
            reviews=[locate(file) for file in reviews or ()],
            model=locate(model) if model else None,
            train=locate(train) if train else None,
            ablations=ablation or (),
            encoders=encoder or (),
            transfer=locate(transfer) if transfer else None,
            overwrite=overwrite,
            on_progress=on_progress,
        ).run()
    for table in tables(report):
        show_table(*table)
    show([f"Tables and figures: {folder / PAGE}"])
    if sheet := report["review_sheet"]:
        show([f"To judge the unreviewed edges, fill in {folder / sheet} from the top, and add it with --reviews."])


@app.command()
def calibrate(
    output: OutputArgument,
    reviews: Annotated[list[str] | None, typer.Option(help=f"{_REVIEWS} By default, `kpce review`'s audit.")] = None,
    decisions: Decided = None,
    precision: Annotated[float, typer.Option(help="The share of new edges that must be right.")] = 0.95,
    confidence: Annotated[float, typer.Option(help="How sure the promise must be.")] = 0.95,
    out: Annotated[str | None, typer.Option(help="A folder for the output at the chosen threshold.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the lowest threshold at which new edges reach a precision, from a random sample of reviewed ones."""
    from kpce_ray.config import load_settings
    from kpce_ray.decisions.reviews import read_reviews
    from kpce_ray.graph.review.audit import audited
    from kpce_ray.graph.review.calibration import calibrate_output
    from kpce_ray.outputs import finished
    from kpce_ray.storage.files import locate

    if not (0 < precision < 1 and 0.5 <= confidence < 1):
        raise KpceError("--precision lies between 0 and 1, and --confidence between 0.5 and 1, such as 0.95.")
    encoding, source = (
        load_settings(config, overrides or ()).input.encoding,
        finished.FinishedOutput.open(locate(output)),
    )
    given = locate(decisions) if decisions else None
    marks = read_reviews([*map(locate, reviews)], encoding) if reviews else audited(source, given)
    result = calibrate_output(source, marks, precision, confidence)
    if as_json:
        print(json.dumps(asdict(result), indent=2))
    else:
        rows = [
            [
                f"{it.threshold:g}",
                f"{it.new_edges:,}",
                f"{it.reviews:,}",
                f"{it.precision:.3f}",
                _interval(it.low, it.high),
            ]
            for it in result.levels
        ]
        show_table("Thresholds tried", ["Threshold", "New edges", "Reviews", "Precision", "Interval"], rows)
    if result.chosen is None:
        raise KpceError(_shortfall(result))
    show(_promise(result, source.manifest["counts"]["new_edges"]), error=as_json)
    source.save_calibration(result.chosen.threshold, precision)
    if out:
        _apply(output, result.chosen.threshold, out, decisions, overwrite, quiet=as_json)


@app.command()
def rethreshold(
    output: OutputArgument,
    threshold: Annotated[float, typer.Option(help="The score that an edge needs.")],
    out: Out,
    decisions: Decided = None,
    overwrite: Overwrite = False,
) -> None:
    """Write an output again at another threshold, with no model."""
    _apply(output, threshold, out, decisions, overwrite, quiet=False)


def _apply(output: str, threshold: float, out: str, decisions: str | None, overwrite: bool, quiet: bool) -> None:
    from kpce_ray.cli.progress import show_progress
    from kpce_ray.cli.summary import output_summary
    from kpce_ray.graph import derived
    from kpce_ray.outputs import finished
    from kpce_ray.storage.files import locate

    source, given = finished.FinishedOutput.open(locate(output)), locate(decisions) if decisions else None
    with show_progress() as on_progress:
        manifest = derived.rethreshold(source, threshold, locate(out), overwrite, on_progress, given)
    show(output_summary(locate(out), manifest), error=quiet)


def _interval(low: float, high: float) -> str:
    return f"{low:.3f} to {high:.3f}"


def _promise(result: "Calibration", edges_now: int) -> Iterator[str]:
    if level := result.chosen:
        yield f"Threshold  {level.threshold:g}. A refresh keeps it. For other runs, set complete.threshold."
        yield f"Precision  {level.precision:.3f} ({_interval(level.low, level.high)}) on new edges"
        yield f"           at least {result.target:g}, with {result.confidence:.1%} confidence"
        yield f"Yield      {level.new_edges:,} new edges, where the output has {edges_now:,}"


def _shortfall(result: "Calibration") -> str:
    best, count = max(result.levels, key=lambda level: level.precision), result.levels[-1].reviews
    lead = f"{count:,} reviews of new edges cannot promise a precision of {result.target:g} at any threshold."
    if result.reviews_needed:
        return f"{lead} More reviews are needed: about {result.reviews_needed:,} in all, if they go on like these."
    hope = "More reviews are needed to tell" if best.high >= result.target else "More reviews will hardly help"
    return f"{lead} The best so far is {best.precision:.3f}. {hope}; or ask for a lower precision."
