"""Runs pre-training: the checks before it, the training on each worker, and the writing of the encoder's files."""

from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
from tokenizers import Tokenizer
from transformers import AutoTokenizer

from kpce_ray.config import Settings, flatten
from kpce_ray.decisive import decisive_for_fitting
from kpce_ray.errors import KpceError
from kpce_ray.nn import group
from kpce_ray.nn.base_encoder import BaseEncoder
from kpce_ray.nn.checkpoints import Stage
from kpce_ray.nn.encoder_names import pretraining_fingerprint
from kpce_ray.nn.encoders import Encoder, load_tokenizer, pretrained
from kpce_ray.nn.loop import Fitter, Step, count_steps
from kpce_ray.nn.masked_language_model import check_pretrainable, load_language_model, save_network
from kpce_ray.nn.tokenizer import PlainTokenizer
from kpce_ray.pretraining.corpus.folder import Corpus
from kpce_ray.pretraining.corpus.packing import Segment
from kpce_ray.pretraining.folder import EncoderFolder, EncoderManifest, HeldOutScores, model_card
from kpce_ray.pretraining.held_out import HeldOutScorer, frequencies
from kpce_ray.pretraining.logs import Log
from kpce_ray.pretraining.masking import Masker
from kpce_ray.pretraining.objective import ConceptObjective, stream_feed
from kpce_ray.pretraining.taxonomy.folder import Taxonomy
from kpce_ray.storage.files import fingerprint, write_bytes
from kpce_ray.tables.lookup import Lookup

STAGE, HEAD_STAGE = Stage("pre-training", "Pre-training"), Stage("fitting-a-new-mlm-head", "Fitting a new MLM head")

_COUNTED_FILES = 16


@dataclass(frozen=True)
class Pretraining:
    corpus: Corpus
    taxonomy: Taxonomy
    base: BaseEncoder
    settings: Settings

    @classmethod
    def of(cls, corpus: Corpus, taxonomy: Taxonomy, settings: Settings) -> "Pretraining":
        own, workers = settings.pretrain, settings.train.workers
        if own.batch_size % workers:
            raise KpceError(f"pretrain.batch_size is for all workers, so it must be a multiple of their {workers}.")
        if taxonomy.manifest.corpus != corpus.text_fingerprint:
            raise KpceError(f"{taxonomy.folder} was made for another corpus. Run `kpce taxonomy` with this one.")
        chosen = Encoder(**corpus.manifest.encoder) if own.encoder == "auto" else Encoder(own.encoder)
        base = BaseEncoder.of(chosen, own.layers)
        check_pretrainable(base.local(), chosen.name, corpus.manifest.max_tokens)
        if load_tokenizer(base.local().name).get_vocab() != Tokenizer.from_str(corpus.tokenizer()).get_vocab():
            raise KpceError(
                f"{corpus.folder} is tokenised for {corpus.manifest.encoder['name']}, and {chosen.name} has another "
                "vocabulary. Give `kpce corpus` the same pretrain.encoder."
            )
        return cls(corpus, taxonomy, base, settings)

    def fingerprints(self) -> dict[str, str]:
        return {
            "corpus": self.corpus.fingerprint,
            "taxonomy": self.taxonomy.fingerprint,
            "settings": fingerprint([decisive_for_fitting(self.settings, "pretrain"), self.base.encoder.as_stored()]),
            **pretraining_fingerprint(self.base.encoder.name),
        }


class _Watcher:
    """Logs each step, and now and then the scores on held-out entities."""

    def __init__(self, fitter: Fitter, scorer: HeldOutScorer | None, log: Log, every: int, steps: int) -> None:
        self._device, self._scorer, self._log, self._every, self._steps = fitter.device, scorer, log, every, steps
        self.final: HeldOutScores | None = None

    def __call__(self, step: Step) -> None:
        scalars = {f"loss/{name}": value for name, value in step.losses.items()} | {"learning_rate": step.learning_rate}
        is_due = step.number % self._every == 0 or step.number == self._steps
        if is_due and self._scorer:
            step.network.eval()
            report = self._scorer(step.forward, self._device)
            step.network.train()
            self.final = report if step.number == self._steps else None
            shares = {key: value for key, value in flatten(report) if isinstance(value, float)}
            scalars |= {f"held_out/{key.replace('.', '/')}": value for key, value in shares.items()}
        if group.rank() == 0:
            self._log.add(step.number, scalars)
            if is_due or step.saving:
                self._log.flush()


def fit_encoder(
    plan: Pretraining, held_out: np.ndarray, validation: list[Segment], target: EncoderFolder, fitter: Fitter
) -> None:
    """Train together with the other workers. The first of them stages the encoder's files."""
    corpus, settings, seed = plan.corpus, plan.settings.pretrain, plan.settings.train.seed
    start, members, concepts = plan.base.local(), plan.taxonomy.members(), plan.taxonomy.concepts
    lookup, unseen = Lookup.of(members.entities), frozenset(members.entities.take(held_out).to_pylist())
    masker = _masker(plan, start)
    objective = ConceptObjective(start, members, frequencies(members, len(concepts), held_out, True), settings)

    if not load_language_model(start)[1]:
        # A random head's gradients would undo what the encoder knows, so the heads train alone first.
        feed = stream_feed(corpus, masker, lookup, unseen, settings, settings.head_steps, seed + 1)
        warmed = fitter.fit_feed(HEAD_STAGE, replace(objective, word_counts=_word_counts(corpus)), feed, settings)
        heads = {
            name: weight.detach().cpu() for name, weight in warmed.network.named_parameters() if weight.requires_grad
        }
        objective = replace(objective, heads=heads)
        del warmed

    feed = stream_feed(corpus, masker, lookup, unseen, settings, count_steps(corpus.counts["rows"], settings), seed)
    labels, max_tokens = [concept["label"] for concept in concepts], corpus.manifest.max_tokens
    scorer = None
    if validation and settings.concept_weight:
        scorer = HeldOutScorer(validation, held_out, members, lookup, labels, masker, max_tokens, feed.batch_size)
    watcher = _Watcher(fitter, scorer, Log(target.logs), settings.evaluate_steps, feed.steps)
    fitted = fitter.fit_feed(STAGE, objective, feed, settings, watcher)
    scores = watcher.final or (scorer(fitted.network, fitter.device) if scorer else None)
    if group.rank() > 0:
        return
    manifest = EncoderManifest(
        base={**plan.base.encoder.as_stored(), "new_mlm_head": objective.heads is not None},
        corpus={key: corpus.counts[key] for key in ("texts", "tokens", "mentions")},
        max_tokens=max_tokens,
        steps=feed.steps,
        tokens=feed.steps * settings.batch_size * corpus.counts["tokens"] // corpus.counts["rows"],
        losses={"first": fitted.losses[0], "last": fmean(fitted.losses[-feed.steps // 10 :])},
        validation=scores,
        settings=decisive_for_fitting(plan.settings, "pretrain"),
        concepts=concepts if settings.concept_weight else [],
    )
    target.stage_files(lambda folder: save_network(folder, fitted.network.cpu(), start))
    write_bytes(target.staged / "README.md", model_card(manifest).encode())
    target.stage(manifest)


def _masker(plan: Pretraining, start: Encoder) -> Masker:
    hub_tokenizer = pretrained(AutoTokenizer, start.name)
    tokenizer = PlainTokenizer(Tokenizer.from_str(plan.corpus.tokenizer()))
    words = np.setdiff1d(np.arange(len(hub_tokenizer)), hub_tokenizer.all_special_ids)
    frame, settings = (len(tokenizer.prefix), len(tokenizer.suffix)), plan.settings.pretrain
    return Masker(hub_tokenizer.mask_token_id, words, frame, settings.mask_rate, settings.mention_mask_rate)


def _word_counts(corpus: Corpus) -> np.ndarray:
    parts = corpus.parts[:: -(-len(corpus.parts) // _COUNTED_FILES)]
    return np.bincount(np.concatenate([part.read().flatten().field("ids").flatten().to_numpy() for part in parts]))
