"""The `kpce` command. Heavy imports wait until a command needs them, so that help is instant."""

import io
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kpce_ray.errors import KpceError

if TYPE_CHECKING:
    from kpce_ray.cluster.jobs import Job

app = typer.Typer(
    help="Complete a knowledge graph with the concepts that its entities' abstracts state.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

Entities = Annotated[str, typer.Argument(help="Parquet, JSON Lines, CSV or TSV: a file or a folder.")]
Out = Annotated[str, typer.Option(help="The folder to write.")]
Model = Annotated[str, typer.Option(help="A folder that `kpce train` wrote.")]
Config = Annotated[Path | None, typer.Option(help="A YAML file of settings.")]
Overrides = Annotated[list[str] | None, typer.Option("--set", help="One setting, as key=value. Repeatable.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what a different run left in the folder.")]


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
    _print([*model_summary(job.out / "model"), *output_summary(job.out, manifest)])


@app.command()
def train(
    entities: Entities,
    out: Out,
    init: Annotated[str | None, typer.Option(help="A model to adapt, in place of a new one.")] = None,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn topics, a classifier, an extractor and its threshold from the graph."""
    from kpce_ray.cli.summary import model_summary
    from kpce_ray.storage import local_path

    with _job(entities, out, config, overrides, overwrite) as job:
        job.train(local_path(init) if init else None)
    _print(model_summary(job.out))


@app.command()
def complete(
    entities: Entities,
    model: Model,
    out: Out,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Extract the concepts of every entity. The same command resumes."""
    from kpce_ray.cli.summary import output_summary
    from kpce_ray.storage import local_path

    with _job(entities, out, config, overrides, overwrite) as job:
        manifest = job.complete(local_path(model))
    _print(output_summary(job.out, manifest))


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
    from kpce_ray.inference.extractor import Extractor
    from kpce_ray.storage import local_path

    settings = load_settings(config, overrides or ()).complete
    extractor = Extractor(local_path(model), threshold=settings.threshold, max_chars=settings.max_chars)
    result = asdict(extractor.extract(text, name))
    del result["candidates"]
    print(json.dumps(result, ensure_ascii=False, indent=2))


@app.command()
def demo(
    out: Out = "out/demo", config: Config = None, overrides: Overrides = None, overwrite: Overwrite = False
) -> None:
    """Do `run` on the small model-written graph that ships with kpce-ray."""
    run(str(Path(__file__).parents[1] / "samples" / "entities.csv"), out, config, overrides, overwrite)


@contextmanager
def _job(entities: str, out: str, config: Path | None, overrides: list[str] | None, overwrite: bool) -> Iterator["Job"]:
    from kpce_ray.cli.progress import show_progress
    from kpce_ray.cluster.jobs import Job
    from kpce_ray.config import load_settings
    from kpce_ray.storage import local_path

    settings = load_settings(config, overrides or ())
    with show_progress() as on_progress:
        yield Job(local_path(entities), local_path(out), settings, overwrite, on_progress)


def _print(lines: Iterable[str], *, error: bool = False) -> None:
    from kpce_ray.cli.summary import printable

    for line in lines:
        typer.echo(printable(line), err=error)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app()
    except (KpceError, OSError) as error:
        _print(f"Error: {error}".split("\n"), error=True)
        sys.exit(1)
