"""ConcEPT's commands from end to end. Whatever can be refused without Ray is refused before Ray starts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kpce_ray.cluster.session import ray_session
from kpce_ray.config import Settings
from kpce_ray.errors import KpceError
from kpce_ray.pretraining.corpus.folder import Corpus, CorpusFolder
from kpce_ray.pretraining.folder import SAMPLE, EncoderFolder
from kpce_ray.pretraining.taxonomy import decisions
from kpce_ray.pretraining.taxonomy import folder as taxonomy
from kpce_ray.records import OnProgress
from kpce_ray.storage.files import Location, check_outside, write_bytes
from kpce_ray.storage.locks import Confirm, exclusive

PRETRAINING_DEFAULTS = {"train.engine": "deepspeed"}
SAMPLE_DEFAULTS = PRETRAINING_DEFAULTS | {
    "corpus.max_tokens": 64,
    "pretrain.head_steps": 10,
    "pretrain.max_steps": 20,
    "pretrain.validation_share": 0.2,
}

_SAMPLES = Path(__file__).parents[1] / "samples"


@dataclass(frozen=True)
class ConceptJob:
    out: Location
    settings: Settings
    overwrite: bool = False
    on_progress: OnProgress = lambda *_: None

    def corpus(self, texts: list[Location], titles: Sequence[Location] = ()) -> dict[str, Any]:
        """Write a corpus, unless this very one is there, and return its manifest."""
        from kpce_ray.pretraining.corpus.plan import CorpusPlan

        plan = CorpusPlan.of(texts, list(titles), self.settings)
        with self._holding(*texts, *titles) as confirm:
            target = CorpusFolder(self.out, plan.fingerprints())
            if target.is_due(self.overwrite):
                with ray_session(self.settings, self.on_progress):
                    from kpce_ray.pretraining.corpus.job import build_corpus

                    build_corpus(plan, target, self.on_progress, confirm)
            return target.read(self.out)

    def taxonomy(
        self,
        edges: list[Location],
        corpus: Location,
        labels: Sequence[Location] = (),
        qrank: Sequence[Location] = (),
        decided: Location | None = None,
    ) -> dict[str, Any]:
        """Scan the dumps unless that has been done, choose the concepts, and return the taxonomy's card."""
        from kpce_ray.pretraining.taxonomy.plan import TaxonomyPlan

        plan = TaxonomyPlan.of(edges, list(labels), list(qrank), Corpus.open(corpus), self.settings)
        with self._holding(*edges, *labels, *qrank) as confirm:
            target, made = taxonomy.ScanFolder(self.out, plan.fingerprints()), self._decisions(decided)
            # A scan that has given no taxonomy is no result to guard.
            if target.is_due(self.overwrite or not (self.out / taxonomy.CARD).is_file()):
                with ray_session(self.settings, self.on_progress):
                    from kpce_ray.pretraining.taxonomy.job import scan

                    scan(plan, target, self.on_progress, confirm)
                made = self._decisions(decided)  # A person may have gone on deciding during the hours of a scan.
            confirm()
            if not decided and not (self.out / decisions.FILE).is_file():
                write_bytes(self.out / decisions.FILE, decisions.EMPTY)
            return plan.choose(self.out, made)

    def pretrain(self, corpus: Location, concepts: Location) -> dict[str, Any]:
        """Pre-train an encoder, unless this very one is there, and return its card."""
        from kpce_ray.pretraining.training import Pretraining

        plan = Pretraining.of(Corpus.open(corpus), taxonomy.Taxonomy.open(concepts), self.settings)
        with self._holding(*filter(None, [plan.base.folder])) as confirm:
            target = EncoderFolder(self.out, plan.fingerprints())
            if target.is_due(self.overwrite):
                with ray_session(self.settings, self.on_progress):
                    from kpce_ray.pretraining.job import run_pretraining

                    run_pretraining(plan, target, self.on_progress, confirm)
            return target.read(self.out)

    def sample(self) -> dict[str, Any]:
        """All three steps on the packaged wiki."""
        corpus, concepts = self.out / SAMPLE / "corpus", self.out / SAMPLE / "taxonomy"
        wiki, edges = _SAMPLES / "wiki.xml", _SAMPLES / "isa.csv"
        with ray_session(self.settings, self.on_progress):
            replace(self, out=corpus).corpus([wiki])
            replace(self, out=concepts).taxonomy([edges], corpus)
            return self.pretrain(corpus, concepts)

    def _decisions(self, given: Location | None) -> list[decisions.Decision]:
        own, encoding = self.out / decisions.FILE, self.settings.input.encoding
        # The file that a build leaves is ASCII, whatever the other inputs are in.
        is_edited = own.is_file() and own.read_bytes() != decisions.EMPTY
        made = decisions.read_decisions(own, encoding) if is_edited else []
        if given and made and str(given) != str(own):
            raise KpceError(f"{own} holds decisions too. Move them to {given}, or leave out --decisions.")
        return decisions.read_decisions(given, encoding) if given else made

    @contextmanager
    def _holding(self, *inputs: Location) -> Iterator[Confirm]:
        check_outside(self.out, *inputs)
        with exclusive(self.out) as confirm:
            yield confirm
