"""ConcEPT's pre-training: the corpus, the taxonomy, the encoder and its concept head."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from kpce_ray.api.options import Options, PathLike, optional_place, place, places
from kpce_ray.api.work import executor_of
from kpce_ray.pretraining.corpus.folder import Corpus
from kpce_ray.pretraining.folder import SAMPLE, EncoderFolder, EncoderManifest
from kpce_ray.pretraining.taxonomy.folder import Taxonomy
from kpce_ray.pretraining.taxonomy.job import make_taxonomy
from kpce_ray.pretraining.taxonomy.plan import TaxonomyPlan
from kpce_ray.storage.files import check_outside
from kpce_ray.storage.manifests import Stored
from kpce_ray.storage.mirror import local_copy

if TYPE_CHECKING:
    from kpce_ray.pretraining.predictor import ConceptPredictor

_DEFAULTS = {"train.engine": "deepspeed"}
_SAMPLE_DEFAULTS = _DEFAULTS | {
    "corpus.max_tokens": 64,
    "pretrain.head_steps": 10,
    "pretrain.max_steps": 20,
    "pretrain.validation_share": 0.2,
}


def build_corpus(
    texts: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    titles: PathLike | Sequence[PathLike] = (),
    **options: Unpack[Options],
) -> Corpus:
    """Make entity-linked, tokenised text for `pretrain`. `titles` are dumps or tables that map page titles to ids."""
    from kpce_ray.pretraining.corpus.job import make_corpus

    inputs = places(texts), places(titles)
    return make_corpus(*inputs, place(out), executor_of(options, files=chain(*inputs)), options.get("overwrite", False))


def build_taxonomy(
    edges: PathLike | Sequence[PathLike],
    corpus: PathLike,
    out: PathLike,
    *,
    labels: PathLike | Sequence[PathLike] = (),
    qrank: PathLike | None = None,
    decisions: PathLike | None = None,
    **options: Unpack[Options],
) -> Taxonomy:
    """Choose the popular, basic concepts of the entities that a corpus mentions, from dumps or tables of isA edges.

    `labels` are tables of the concepts' names, `qrank` is Wikidata QRank's file, and `decisions` is a CSV file that
    keeps, drops or merges concepts, in place of `out/decisions.csv`.
    """
    folder, inputs = place(out), (places(edges), places(labels), places(qrank))
    executor = executor_of(options, files=chain(*inputs, places(corpus)))
    plan = TaxonomyPlan.of(*inputs, Corpus.open(place(corpus)), executor.settings)
    check_outside(folder, *chain(*inputs))
    return make_taxonomy(plan, folder, optional_place(decisions), executor, options.get("overwrite", False))


def pretrain(
    corpus: PathLike, taxonomy: PathLike, out: PathLike, **options: Unpack[Options]
) -> Stored[EncoderManifest]:
    """Pre-train an encoder to predict the concepts of the entities that a corpus mentions."""
    from kpce_ray.pretraining.job import pretrain_encoder

    executor = executor_of(options, defaults=_DEFAULTS, files=places(corpus))
    inputs = Corpus.open(place(corpus)), Taxonomy.open(place(taxonomy))
    return Stored(place(out), pretrain_encoder(*inputs, place(out), executor, options.get("overwrite", False)))


def pretrain_sample(out: PathLike = "out/sample-encoder", **options: Unpack[Options]) -> Stored[EncoderManifest]:
    """Make a corpus and a taxonomy of the small packaged wiki, and pre-train on them briefly."""
    samples, inner = Path(__file__).parents[1] / "samples", place(out) / SAMPLE
    executor = executor_of(options, defaults=_SAMPLE_DEFAULTS, files=[samples / "wiki.xml"])
    options = options | Options(config=None, settings=executor.settings)
    with executor.session():
        corpus = build_corpus(samples / "wiki.xml", inner / "corpus", **options)
        taxonomy = build_taxonomy(samples / "isa.csv", corpus, inner / "taxonomy", **options)
        return pretrain(corpus, taxonomy, out, **options)


def load_concepts(encoder: PathLike) -> "ConceptPredictor":
    """Open the concept head of a folder that `pretrain` wrote, to run on this machine's CPUs."""
    from kpce_ray.pretraining.predictor import ConceptPredictor

    manifest = EncoderFolder.read(place(encoder))
    return ConceptPredictor(local_copy(place(encoder)), manifest)
