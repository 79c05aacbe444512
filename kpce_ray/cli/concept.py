"""ConcEPT's commands. Heavy imports wait until a command needs them."""

from typing import Annotated

import typer

import kpce_ray
from kpce_ray.cli import concept_summary as summary
from kpce_ray.cli.options import Config, Out, Overrides, Overwrite, show, show_json, working
from kpce_ray.errors import KpceError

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
    """Make entity-linked, tokenised text for `pretrain`. Running the same command again resumes a stopped job."""
    with working(config, overrides, overwrite) as options:
        built = kpce_ray.build_corpus(texts, out, titles=titles or (), **options)
    show(summary.of_corpus(built))


@app.command()
def taxonomy(
    edges: Annotated[list[str], typer.Argument(help="A Wikidata JSON or truthy N-Triples dump, or an isA table.")],
    corpus: Annotated[str, typer.Option(help="A folder that `kpce corpus` wrote.")],
    out: Out,
    labels: Annotated[list[str] | None, typer.Option(help="A table of concepts' id and label. Repeatable.")] = None,
    qrank: Annotated[str | None, typer.Option(help="Wikidata QRank's CSV.")] = None,
    decisions: Annotated[str | None, typer.Option(help="A CSV file to use in place of OUT/decisions.csv.")] = None,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Choose the popular, basic concepts of the entities that a corpus mentions."""
    with working(config, overrides, overwrite) as options:
        built = kpce_ray.build_taxonomy(
            edges, corpus, out, labels=labels or (), qrank=qrank, decisions=decisions, **options
        )
    show(summary.of_taxonomy(built, decisions))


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
    if (corpus or taxonomy) and not (corpus and taxonomy and out):
        raise KpceError("Give a corpus, --taxonomy and --out, or none of the first two to run the sample.")
    with working(config, overrides, overwrite) as options:
        if corpus and taxonomy and out:
            encoder = kpce_ray.pretrain(corpus, taxonomy, out, **options)
        else:
            encoder = kpce_ray.pretrain_sample(out or _SAMPLE_OUT, **options)
    show(summary.of_encoder(encoder))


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
    from kpce_ray.config import load_settings

    load_settings(config, overrides or ())
    show_json(kpce_ray.load_concepts(encoder).predict(text, mention, top))
