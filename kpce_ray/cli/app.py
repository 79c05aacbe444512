"""The `kpce` command. Heavy imports wait until a command needs them, so that help is instant."""

import io
import sys
import threading
from contextlib import nullcontext
from dataclasses import asdict
from typing import Annotated, Any

import typer

import kpce_ray
from kpce_ray.cli import concept, downstream, evaluation, graph, summary
from kpce_ray.cli.options import Config, Out, Overrides, Overwrite, show, show_json, working
from kpce_ray.errors import KpceError, full_disk
from kpce_ray.languages.text import printable
from kpce_ray.stopping import Stopped, stoppable, until_stopped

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
Classes = Annotated[
    str | None,
    typer.Option(help="The classes to predict: a table, an ontology or an import. By default, the entities' concepts."),
]
Labels = Annotated[str | None, typer.Option(help="A folder that `kpce label` wrote, in place of the built-in teacher.")]
Model = Annotated[str, typer.Option(help="A folder that `kpce train` wrote.")]


@app.command()
def run(
    entities: Entities,
    out: Out,
    classes: Classes = None,
    labels: Labels = None,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model on the graph into OUT/model, then complete the graph into OUT."""
    with working(config, overrides, overwrite) as options:
        result = kpce_ray.run(entities, out, classes=classes, labels=labels, **options)
    show([*summary.of_model(result.model), *summary.of_output(result.output)])


@app.command()
def train(
    entities: Entities,
    out: Out,
    classes: Classes = None,
    init: Annotated[str | None, typer.Option(help="A model to adapt, in place of a new one.")] = None,
    decisions: Annotated[str | None, typer.Option(help="A folder of `kpce review`'s decisions, to learn from.")] = None,
    labels: Labels = None,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model on the graph: its topics, its extractor, its concept head and their thresholds."""
    with working(config, overrides, overwrite) as options:
        trained = kpce_ray.train(
            entities, out, classes=classes, init=init, decisions=decisions, labels=labels, **options
        )
    show(summary.of_model(trained))


@app.command()
def label(
    entities: Entities,
    out: Out,
    llm: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="An OpenAI-compatible server to ask, in place of the built-in teacher. Put its key in KPCE_LLM_KEY.",
        ),
    ] = None,
    llm_model: Annotated[str | None, typer.Option(help="The model to ask. By default, the server's only one.")] = None,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Have a teacher mark the concepts in a sample of the abstracts, for `kpce train --labels`."""
    with working(config, overrides, overwrite) as options:
        labels = kpce_ray.label(entities, out, llm=llm, llm_model=llm_model, **options)
    show(summary.of_labels(labels))


@app.command()
def distill(
    entities: Entities,
    model: Annotated[str, typer.Option(help="The teacher: a folder that `kpce train` wrote.")],
    out: Out,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a faster model on what another model finds in these abstracts. The entities need no concepts."""
    with working(config, overrides, overwrite) as options:
        student = kpce_ray.distill(entities, model, out, **options)
    show(summary.of_student(student))


@app.command()
def complete(
    entities: Entities,
    model: Model,
    out: Annotated[str | None, typer.Option(help="The folder to write. --estimate needs none.")] = None,
    previous: Annotated[str | None, typer.Option(help="An earlier output. Only what changed since is run.")] = None,
    decisions: Annotated[
        str | None, typer.Option(help="The folder of decisions on --previous, if it is not the usual one.")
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
    """Extract the concepts of every entity. Running the same command again resumes a stopped job."""
    if estimate and previous:
        raise KpceError("--estimate is for a full run. Leave out --previous.")
    with working(config, overrides, overwrite) as options:
        if estimate:
            lines = summary.of_estimate(kpce_ray.estimate(entities, model, **options))
        elif out:
            lines = summary.of_output(
                kpce_ray.complete(
                    entities,
                    model,
                    out,
                    previous=previous,
                    decisions=decisions,
                    confirm_removals=confirm_removals,
                    **options,
                )
            )
        else:
            raise KpceError("Give --out, the folder to write.")
    show(lines)


@app.command()
def extract(
    text: Annotated[str, typer.Argument(help="The entity's abstract.")],
    model: Annotated[
        str | None, typer.Option(help="A folder that `kpce train` wrote. By default, the starter model.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The entity's name.")] = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Print one entity's topic, concepts and types as JSON, without Ray."""
    plain: Any = {"config": config, "settings": overrides}
    with nullcontext(plain) if model else working(config, overrides) as options:  # Only the starter has progress.
        result = kpce_ray.extract(text, model, name=name, **options)
    show_json({key: it for key, it in asdict(result).items() if key not in ("candidates", "broader_types")})


@app.command()
def serve(
    model: Model,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    host: Annotated[str, typer.Option(help="Any but a loopback address needs a token in KPCE_TOKEN.")] = "127.0.0.1",
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Serve a model over HTTP until stopped."""
    stdout = sys.stdout  # Kept from before `working`, which holds back stdout while it shows progress.
    with (
        until_stopped(),
        working(config, overrides) as options,
        kpce_ray.serve(model, host=host, port=port, **options) as url,
    ):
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
    """Train and complete, as `run` does, on the small model-written graph that ships with kpce-ray."""
    with working(config, overrides, overwrite) as options:
        result = kpce_ray.demo(out, **options)
    show([*summary.of_model(result.model), *summary.of_output(result.output)])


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
