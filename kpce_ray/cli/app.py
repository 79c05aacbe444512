"""The `kpce` command. Heavy imports wait until a command needs them, so that help is instant."""

import io
import json
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kpce_ray.cli import concept, downstream, evaluation, graph
from kpce_ray.cli.options import Config, Out, Overrides, Overwrite, show
from kpce_ray.errors import KpceError, full_disk
from kpce_ray.languages.text import printable
from kpce_ray.stopping import Stopped, stoppable, until_stopped

if TYPE_CHECKING:
    from kpce_ray.cluster.jobs import Job

app = typer.Typer(
    help="Complete a knowledge graph with the concepts that its entities' abstracts state.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.add_typer(graph.app)
app.add_typer(evaluation.app)
app.add_typer(concept.app)
app.add_typer(downstream.app)

Entities = Annotated[str, typer.Argument(help="Parquet, JSON Lines, CSV or TSV: a file or a folder, local or s3://.")]
Model = Annotated[str, typer.Option(help="A folder that `kpce train` wrote.")]


@app.command()
def run(
    entities: Entities,
    out: Out,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn from the graph, then complete it: `train` into OUT/model, and `complete`."""
    from kpce_ray.cli.summary import model_summary, output_summary

    with _job(entities, out, config, overrides, overwrite) as job:
        manifest = job.run()
    show([*model_summary(job.out / "model"), *output_summary(job.out, manifest)])


@app.command()
def train(
    entities: Entities,
    out: Out,
    init: Annotated[str | None, typer.Option(help="A model to adapt, in place of a new one.")] = None,
    decisions: Annotated[str | None, typer.Option(help="A folder of `kpce review`'s decisions, to learn from.")] = None,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn topics, a classifier, an extractor and its threshold from the graph."""
    from kpce_ray.cli.summary import model_summary
    from kpce_ray.storage.files import locate

    with _job(entities, out, config, overrides, overwrite) as job:
        job.train(locate(init) if init else None, locate(decisions) if decisions else None)
    show(model_summary(job.out))


@app.command()
def distill(
    entities: Entities,
    model: Annotated[str, typer.Option(help="The teacher: a folder that `kpce train` wrote.")],
    out: Out,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a faster model on what another finds in these abstracts, which need no concepts."""
    from kpce_ray.cli.summary import student_summary
    from kpce_ray.storage.files import locate

    with _job(entities, out, config, overrides, overwrite) as job:
        job.distill(locate(model))
    show(student_summary(job.out))


@app.command()
def complete(
    entities: Entities,
    model: Model,
    out: Annotated[str | None, typer.Option(help="The folder to write. --estimate needs none.")] = None,
    previous: Annotated[str | None, typer.Option(help="An earlier output. Only what changed since is run.")] = None,
    decisions: Annotated[
        str | None, typer.Option(help="Those on --previous, if they are not in the usual place.")
    ] = None,
    confirm_removals: Annotated[
        bool, typer.Option("--confirm-removals", help="Let a refresh remove many edges.")
    ] = False,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Write nothing: print the time, edges and size that a sample predicts.")
    ] = False,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Extract the concepts of every entity. The same command resumes."""
    from kpce_ray.cli.summary import estimate_summary, output_summary
    from kpce_ray.storage.files import locate

    if not out and not estimate:
        raise KpceError("Give --out, the folder to write.")
    if estimate and previous:
        raise KpceError("--estimate is for a full run. Leave out --previous.")
    refresh = locate(previous) if previous else None, confirm_removals, locate(decisions) if decisions else None
    with _job(entities, out or ".", config, overrides, overwrite) as job:
        found = job.estimate(locate(model)) if estimate else job.complete(locate(model), *refresh)
    show(estimate_summary(found) if estimate else output_summary(job.out, found))


@app.command()
def extract(
    text: Annotated[str, typer.Argument(help="The entity's abstract.")],
    model: Model,
    name: Annotated[str | None, typer.Option(help="The entity's name.")] = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Print one entity's topic and concepts as JSON, without Ray."""
    from kpce_ray.config import load_settings
    from kpce_ray.extraction.loading import local_model, open_extractor
    from kpce_ray.storage.files import locate

    settings = load_settings(config, overrides or ()).complete
    extractor = open_extractor(local_model(locate(model)), settings)
    result = asdict(extractor.extract(text, name))
    del result["candidates"]
    print(json.dumps(result, ensure_ascii=False, indent=2))


@app.command()
def serve(
    model: Model,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    host: Annotated[str, typer.Option(help="Any but a loopback address needs a token in KPCE_TOKEN.")] = "127.0.0.1",
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Answer over HTTP until stopped."""
    from kpce_ray.cli.progress import show_progress
    from kpce_ray.cluster.online import online
    from kpce_ray.config import load_settings
    from kpce_ray.storage.files import locate

    settings, token = load_settings(config, overrides or ()), os.environ.get("KPCE_TOKEN") or None
    stdout = sys.stdout  # While progress shows, what goes there is held back.
    with until_stopped(), show_progress() as on_progress:
        on_progress("Starting Ray Serve", 0, 1)
        with online(locate(model), settings, host, port, token, on_progress) as url:
            on_progress("Starting Ray Serve", 1, 1)
            print(
                printable(f"Serving {model} at {url}"),
                f"The API is described at {url}/docs",
                sep="\n",
                file=stdout,
                flush=True,
            )
            threading.Event().wait()


@app.command()
def demo(
    out: Out = "out/demo", config: Config = None, overrides: Overrides = None, overwrite: Overwrite = False
) -> None:
    """Do `run` on the small model-written graph that ships with kpce-ray."""
    run(str(Path(__file__).parents[1] / "samples" / "entities.csv"), out, config, overrides, overwrite)


@contextmanager
def _job(entities: str, out: str, config: str | None, overrides: list[str] | None, overwrite: bool) -> Iterator["Job"]:
    from kpce_ray.cli.progress import show_progress
    from kpce_ray.cluster.jobs import Job
    from kpce_ray.config import load_settings
    from kpce_ray.storage.files import locate

    settings = load_settings(config, overrides or ())
    with show_progress() as on_progress:
        yield Job(locate(entities), locate(out), settings, overwrite, on_progress)


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        with stoppable():
            try:
                app(arguments, prog_name="kpce")
            except Exception as error:
                raise full_disk(error) or error from None
    except Stopped as stopped:
        show(["Stopped. The same command goes on from the work that was saved."], error=True)
        sys.exit(stopped.exit_status)
    except (KpceError, OSError) as error:
        show(f"Error: {error}".split("\n"), error=True)
        sys.exit(1)
