"""Pre-training: Ray Data finds the held-out text, and Ray Train's workers stream the rest."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from kpce_ray.cluster.datasets import map_each
from kpce_ray.cluster.workers import run_workers
from kpce_ray.nn.loop import Fitter
from kpce_ray.pretraining.corpus.folder import CorpusFile
from kpce_ray.pretraining.corpus.packing import Segment
from kpce_ray.pretraining.folder import EncoderFolder
from kpce_ray.pretraining.held_out import choose
from kpce_ray.pretraining.training import Pretraining, pretrain
from kpce_ray.records import OnProgress
from kpce_ray.storage.files import copy_tree, fingerprint, list_files
from kpce_ray.storage.locks import Confirm


def run_pretraining(plan: Pretraining, target: EncoderFolder, on_progress: OnProgress, confirm: Confirm) -> None:
    """Any encoder in the folder stays whole until the new one is."""
    settings, members, parts = plan.settings, plan.taxonomy.members(), plan.corpus.parts
    held_out = choose(members, plan.corpus.counts["segments"], settings.pretrain, settings.train.seed)
    validation: list[Segment] = []
    if entities := frozenset(members.entities.take(held_out).to_pylist()):
        for done, segments in enumerate(map_each(parts, partial(CorpusFile.segments_with, entities=entities)), 1):
            validation += segments
            on_progress("Holding out entities", done, len(parts))
    validation.sort(key=lambda segment: (segment.ids.tolist(), segment.mentions))
    confirm()
    target.begin()
    on_progress("Starting the workers", 1, 1)
    run_workers(
        partial(_work, plan, held_out, validation, target),
        target,
        fingerprint(target.fingerprints),
        settings,
        on_progress,
    )
    target.move_in({name for name in list_files(target.staged) if not name.startswith(".")}, confirm)


def _work(
    plan: Pretraining, held_out: np.ndarray, validation: list[Segment], target: EncoderFolder, fitter: Fitter
) -> None:
    with TemporaryDirectory() as scratch:
        pretrain(plan, held_out, validation, target, fitter, Path(scratch))
        copy_tree(Path(scratch), target.staged)
