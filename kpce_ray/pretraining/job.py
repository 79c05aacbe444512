"""`kpce pretrain`: find the held-out text, and then let the training workers stream the rest."""

from functools import partial

import numpy as np

from kpce_ray.execution.executor import Executor
from kpce_ray.pretraining.corpus.folder import Corpus, CorpusFile
from kpce_ray.pretraining.corpus.packing import Segment
from kpce_ray.pretraining.folder import EncoderFolder, EncoderManifest
from kpce_ray.pretraining.held_out import choose
from kpce_ray.pretraining.taxonomy.folder import Taxonomy
from kpce_ray.pretraining.training import Pretraining, fit_encoder
from kpce_ray.storage.files import Location, check_outside
from kpce_ray.storage.locks import Confirm


def pretrain_encoder(
    corpus: Corpus, taxonomy: Taxonomy, out: Location, executor: Executor, overwrite: bool
) -> EncoderManifest:
    """Pre-train an encoder into `out`, unless one made from the same input and settings is already there."""
    plan = Pretraining.of(corpus, taxonomy, executor.settings)
    check_outside(out, *filter(None, [plan.base.folder]))
    target = EncoderFolder(out, plan.fingerprints())

    def build(confirm: Confirm) -> None:
        with executor.session():
            held_out, validation = _hold_out(plan, executor)
            confirm()
            executor.on_progress("Starting the workers", 1, 1)
            executor.fit(partial(fit_encoder, plan, held_out, validation, target), target, target.run_name())

    return target.ensure(build, overwrite)


def _hold_out(plan: Pretraining, executor: Executor) -> tuple[np.ndarray, list[Segment]]:
    """The numbers of the held-out entities, and the segments that mention them."""
    settings, members, parts = plan.settings, plan.taxonomy.members(), plan.corpus.parts
    held_out = choose(members, plan.corpus.counts["segments"], settings.pretrain, settings.train.seed)
    validation: list[Segment] = []
    if entities := frozenset(members.entities.take(held_out).to_pylist()):
        for done, segments in enumerate(executor.map(parts, partial(CorpusFile.segments_with, entities=entities)), 1):
            validation += segments
            executor.on_progress("Holding out entities", done, len(parts))
    return held_out, sorted(validation, key=lambda segment: (segment.ids.tolist(), segment.mentions))
