"""The commands for ConcEPT's downstream tasks. Heavy imports wait until a command needs them."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kpce_ray.cli.options import Config, Out, Overrides, Overwrite, show, show_table
from kpce_ray.errors import KpceError

if TYPE_CHECKING:
    from kpce_ray.storage.files import Location

app = typer.Typer()
builders = typer.Typer(help="Build a benchmark for `finetune`.", no_args_is_help=True)
app.add_typer(builders, name="dataset")

Data = Annotated[str, typer.Option(help="A benchmark's folder, with its train, dev and test files.")]
Task = StrEnum("Task", "typing probing relation triples links similarity")

_TASK_DEFAULTS = {"triples": {"finetune.batch_size": 32}, "links": {"finetune.batch_size": 64}}


@app.command()
def finetune(
    task: Task,
    data: Data,
    out: Out,
    encoder: Annotated[list[str] | None, typer.Option(help="A hub name or a folder. Repeat it to compare.")] = None,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="How many runs of each encoder.")] = 1,
    zero_shot: Annotated[bool, typer.Option("--zero-shot", help="Probe with no training.")] = False,
    mentions_only: Annotated[bool, typer.Option("--mentions-only", help="Hide a relation's context.")] = False,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Fine-tune and score encoders on one of ConcEPT's downstream tasks."""
    from kpce_ray.cli.progress import show_progress
    from kpce_ray.config import load_settings
    from kpce_ray.storage.files import locate

    flags = [
        f"finetune.{key}=true" for key, on in {"zero_shot": zero_shot, "mentions_only": mentions_only}.items() if on
    ]
    settings = load_settings(config, [*(overrides or ()), *flags], _TASK_DEFAULTS.get(task.value))
    with show_progress() as on_progress:
        from kpce_ray.finetuning import job as finetuning

        places = locate(data), locate(out)
        rows = finetuning.finetune(task.value, *places, encoder or (), seeds, settings, overwrite, on_progress)
    first = rows[0]["runs"][0]
    show([f"Results    {places[1]}"])
    show(
        f"  {role.title():9}  {first['rows'][role]:,} rows of {file}"
        for role, file in first["files"].items()
        if role in first["rows"]
    )
    if not first["test"]:
        show(["The test rows have no labels, so they have predictions and no scores."])
        return
    table = [[row["encoder"], *map(_spread, row["test"].values())] for row in rows]
    if first["baseline"]:
        table.append(["The commonest answer", *(f"{100 * value:.1f}" for value in first["baseline"].values())])
    spread = f", ± the standard deviation of {seeds} seeds" if len(rows[0]["seeds"]) > 1 else ""
    show_table(f"Test scores, in percent{spread}", ["Encoder", *first["test"]], table)


@app.command()
def predict(
    file: Annotated[str, typer.Argument(help="Rows in the benchmark's form. Labels may be left out.")],
    model: Annotated[str, typer.Option(help="A folder that `kpce finetune` wrote.")],
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Print a fine-tuned model's predictions as JSON Lines, without Ray."""
    from kpce_ray.finetuning import runs
    from kpce_ray.storage.files import locate

    print(runs.json_lines(runs.predict(locate(model), locate(file), _encoding(config, overrides))), end="")


@builders.command()
def figer_finer(
    data: Data,
    out: Out,
    max_count: Annotated[int, typer.Option(min=1, help="Types with more training mentions are removed.")] = 10_000,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """FIGER without its commonest types."""
    from kpce_ray.finetuning.benchmarks.finer import build_finer
    from kpce_ray.storage.files import locate

    _write(build_finer(locate(data), max_count, _encoding(config, overrides)), out, locate(data), overwrite)


@builders.command()
def probing(
    texts: Annotated[list[str], typer.Argument(help="Annotated text, as `kpce corpus` takes it.")],
    taxonomy: Annotated[str, typer.Option(help="A folder that `kpce taxonomy` wrote.")],
    out: Out,
    items: Annotated[int, typer.Option(min=3, max=1_000_000, help="The most for each task.")] = 5000,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """COPEN's CSJ and CiC, from your taxonomy and linked text."""
    from kpce_ray.config import load_settings
    from kpce_ray.finetuning.benchmarks.probes import build_probes
    from kpce_ray.pretraining.corpus.mentions import annotated_layout
    from kpce_ray.pretraining.taxonomy.folder import Taxonomy
    from kpce_ray.storage.files import locate
    from kpce_ray.tables.dumps.chunks import read_whole

    settings = load_settings(config, overrides or ())
    linked = read_whole(
        "text", map(locate, texts), annotated_layout(settings.corpus.min_score), settings.input.encoding
    )
    _write(build_probes(linked, Taxonomy.open(locate(taxonomy)), items), out, locate(taxonomy), overwrite)


@builders.command()
def wiki_ckt(
    data: Data,
    isa: Annotated[str, typer.Option(help="A table of entity and concept.")],
    out: Out,
    groups: Annotated[int, typer.Option(min=1, help="The most groups of three facts.")] = 2000,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Facts that can be guessed from a like one about another entity of the same concept."""
    from kpce_ray.finetuning.benchmarks.transfer import build_transfer
    from kpce_ray.pretraining.taxonomy.isa import EDGES
    from kpce_ray.storage.files import locate
    from kpce_ray.tables.dumps.chunks import read_whole

    encoding = _encoding(config, overrides)
    edges = read_whole("edges", [locate(isa)], EDGES, encoding)
    _write(build_transfer(locate(data), edges, groups, encoding), out, locate(data), overwrite)


def _encoding(config: str | None, overrides: list[str] | None) -> str:
    from kpce_ray.config import load_settings

    return load_settings(config, overrides or ()).input.encoding


def _write(built: dict[str, bytes], out: str, data: "Location", overwrite: bool) -> None:
    from kpce_ray.storage.files import check_outside, locate, write_bytes

    folder = locate(out)
    check_outside(folder, data)
    for name, content in built.items():
        if not overwrite and (folder / name).is_file() and (folder / name).read_bytes() != content:
            raise KpceError(f"{folder / name} holds something else. Choose another --out, or pass --overwrite.")
    for name, content in built.items():
        write_bytes(folder / name, content)
    show([f"Benchmark  {folder}: {', '.join(built)}"])


def _spread(measure: dict[str, Any]) -> str:
    return f"{100 * measure['mean']:.1f}" + ("" if measure["sd"] is None else f" ± {100 * measure['sd']:.1f}")
