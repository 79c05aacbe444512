"""The commands for ConcEPT's downstream tasks. Heavy imports wait until a command needs them."""

import json
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, cast, get_args

import typer

import kpce_ray
from kpce_ray.cli import concept_summary
from kpce_ray.cli.options import Config, Out, Overrides, Overwrite, show, show_table, working
from kpce_ray.records import TaskName
from kpce_ray.storage.files import locate

if TYPE_CHECKING:
    from kpce_ray.storage.manifests import Stored

app = typer.Typer()
builders = typer.Typer(help="Build a benchmark for `finetune`.", no_args_is_help=True)
app.add_typer(builders, name="dataset")

Data = Annotated[str, typer.Option(help="A benchmark's folder, with its train, dev and test files.")]
Task = StrEnum("Task", get_args(TaskName))  # type: ignore[misc]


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
    flags = [
        f"finetune.{key}=true" for key, on in {"zero_shot": zero_shot, "mentions_only": mentions_only}.items() if on
    ]
    with working(config, [*(overrides or ()), *flags], overwrite) as options:
        rows = kpce_ray.finetune(cast(TaskName, task.value), data, out, encoders=encoder or (), seeds=seeds, **options)
    first = rows[0].runs[0]
    show([f"Results    {locate(out)}"])
    show(
        f"  {role.title():9}  {first.rows[role]:,} rows of {file}"
        for role, file in first.files.items()
        if role in first.rows
    )
    if first.test:
        show_table(*concept_summary.of_scores(rows))
    else:
        show(["The test rows have no labels, so they have predictions and no scores."])


@app.command()
def predict(
    file: Annotated[str, typer.Argument(help="Rows in the benchmark's form. Labels may be left out.")],
    model: Annotated[str, typer.Option(help="A folder that `kpce finetune` wrote.")],
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Print a fine-tuned model's predictions as JSON Lines, without Ray."""
    for prediction in kpce_ray.predict(file, model, config=config, settings=overrides):
        print(json.dumps(prediction))


@builders.command()
def figer_finer(
    data: Data,
    out: Out,
    max_count: Annotated[int, typer.Option(min=1, help="Types with more training mentions are removed.")] = 10_000,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Build FIGER-finer, which is the FIGER benchmark without its commonest types."""
    with working(config, overrides, overwrite) as options:
        built = kpce_ray.build_figer_finer(data, out, max_count=max_count, **options)
    _show_files(built)


@builders.command()
def probing(
    texts: Annotated[list[str], typer.Argument(help="Annotated text, as `kpce corpus` takes it.")],
    taxonomy: Annotated[str, typer.Option(help="A folder that `kpce taxonomy` wrote.")],
    out: Out,
    items: Annotated[int, typer.Option(min=3, max=1_000_000, help="The most questions for a task.")] = 5000,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Build questions for COPEN's probing tasks CSJ and CiC, from your taxonomy and entity-linked text."""
    with working(config, overrides, overwrite) as options:
        built = kpce_ray.build_probing(texts, taxonomy, out, items=items, **options)
    _show_files(built)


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
    """Build Wiki-CKT: facts that can be guessed from a similar fact about another entity of the same concept."""
    with working(config, overrides, overwrite) as options:
        built = kpce_ray.build_wiki_ckt(data, isa, out, groups=groups, **options)
    _show_files(built)


def _show_files(built: "Stored[list[str]]") -> None:
    show([f"Benchmark  {built.folder}: {', '.join(built.manifest)}"])
