"""ConcEPT's commands. Heavy imports wait until a command needs them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kpce_ray.cli.options import Config, Out, Overrides, Overwrite, show
from kpce_ray.errors import KpceError

if TYPE_CHECKING:
    from kpce_ray.cluster.concept_jobs import ConceptJob
    from kpce_ray.storage.files import Location

app = typer.Typer()

_SAMPLE_OUT = "out/sample-encoder"


@app.command()
def corpus(
    texts: Annotated[list[str], typer.Argument(help="MediaWiki XML, WikiExtractor output or annotated text.")],
    out: Out,
    titles: Annotated[
        list[str] | None,
        typer.Option(help="Gives titles their ids: a Wikidata JSON dump, the wiki's SQL dumps or a table. Repeatable."),
    ] = None,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Make entity-linked, tokenised text for `pretrain`. The same command resumes."""
    from kpce_ray.cli.concept_summary import corpus_summary

    with _job(out, config, overrides, overwrite) as job:
        manifest = job.corpus(_located(texts), _located(titles))
    show(corpus_summary(job.out, manifest))


@app.command()
def taxonomy(
    edges: Annotated[list[str], typer.Argument(help="A Wikidata JSON or truthy N-Triples dump, or an isA table.")],
    corpus: Annotated[str, typer.Option(help="A folder that `kpce corpus` wrote.")],
    out: Out,
    labels: Annotated[list[str] | None, typer.Option(help="A table of concepts' id and label. Repeatable.")] = None,
    qrank: Annotated[str | None, typer.Option(help="Wikidata QRank's CSV.")] = None,
    decisions: Annotated[str | None, typer.Option(help="In place of OUT/decisions.csv.")] = None,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Choose the popular, basic concepts of the entities that a corpus mentions."""
    from kpce_ray.cli.concept_summary import taxonomy_summary
    from kpce_ray.storage.files import locate

    with _job(out, config, overrides, overwrite) as job:
        ranks, decided = _located([qrank] if qrank else []), locate(decisions) if decisions else None
        card = job.taxonomy(_located(edges), locate(corpus), _located(labels), ranks, decided)
    show(taxonomy_summary(job.out, decided, card))


@app.command()
def pretrain(
    corpus: Annotated[str | None, typer.Argument(help="A folder that `kpce corpus` wrote.")] = None,
    taxonomy: Annotated[str | None, typer.Option(help="A folder that `kpce taxonomy` wrote.")] = None,
    out: Annotated[str | None, typer.Option(help=f"The folder to write. For the sample, {_SAMPLE_OUT}.")] = None,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Pre-train an encoder to predict the concepts of entities. With no corpus, run briefly on a packaged sample."""
    from kpce_ray.cli.concept_summary import encoder_summary
    from kpce_ray.cluster.concept_jobs import PRETRAINING_DEFAULTS, SAMPLE_DEFAULTS
    from kpce_ray.storage.files import locate

    if (corpus or taxonomy) and not (corpus and taxonomy and out):
        raise KpceError("Give a corpus, --taxonomy and --out, or none of the first two to run the sample.")
    defaults = PRETRAINING_DEFAULTS if corpus else SAMPLE_DEFAULTS
    with _job(out or _SAMPLE_OUT, config, overrides, overwrite, defaults) as job:
        card = job.pretrain(locate(corpus), locate(taxonomy)) if corpus and taxonomy else job.sample()
    show(encoder_summary(job.out, card))


@app.command()
def concepts(
    text: Annotated[str, typer.Argument(help="A sentence.")],
    mention: Annotated[str, typer.Argument(help="The words in it that name an entity.")],
    encoder: Annotated[str, typer.Option(help="A folder that `kpce pretrain` wrote.")],
    top: Annotated[int, typer.Option(min=1, help="How many concepts to print.")] = 5,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Print a mention's likeliest concepts as JSON, without Ray."""
    from kpce_ray import load_concepts
    from kpce_ray.config import load_settings

    load_settings(config, overrides or ())
    found = load_concepts(encoder).predict(text, mention, top)
    print(json.dumps([*map(asdict, found)], ensure_ascii=False, indent=2))


@contextmanager
def _job(
    out: str, config: str | None, overrides: list[str] | None, overwrite: bool, defaults: dict[str, Any] | None = None
) -> Iterator["ConceptJob"]:
    from kpce_ray.cli.progress import show_progress
    from kpce_ray.cluster.concept_jobs import ConceptJob
    from kpce_ray.config import load_settings
    from kpce_ray.storage.files import locate

    settings = load_settings(config, overrides or (), defaults)
    with show_progress() as on_progress:
        yield ConceptJob(locate(out), settings, overwrite, on_progress)


def _located(paths: list[str] | None) -> list["Location"]:
    from kpce_ray.storage.files import locate

    return [locate(path) for path in paths or ()]
