"""The built-in teacher: a large encoder that learns from the seed corpus, and labels the user's abstracts."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import islice

from kpce_ray.config import CompleteSettings, ExtractorSettings, Schedule
from kpce_ray.execution.executor import ClusterChanged, Executor, Extract
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.labelling.seed_corpus import seed_files, seeded_languages
from kpce_ray.labelling.stored import Excerpt
from kpce_ray.languages.codes import ENGLISH
from kpce_ray.languages.text import subject
from kpce_ray.records import Entity
from kpce_ray.storage.files import Location, fingerprint
from kpce_ray.storage.mirror import forget_copy
from kpce_ray.tables.scratch import in_batches
from kpce_ray.tables.shards import sample_rank
from kpce_ray.training.seed_models import SeedModel

_PART_EXCERPTS, _PART_BYTES = 64, 2**16
_FOR_ENGLISH = {"encoder": "answerdotai/ModernBERT-base", "learning_rate": 8e-5}
_FOR_ALL = {"encoder": "FacebookAI/xlm-roberta-base", "learning_rate": 5e-5}


@dataclass(frozen=True)
class SeedTeacher:
    """The teacher for a table's `languages`. One knows English, and another serves every other table."""

    executor: Executor
    languages: tuple[str, ...] = (ENGLISH,)

    @property
    def _is_english(self) -> bool:
        return self.languages == (ENGLISH,)

    @property
    def model(self) -> SeedModel:
        own = self.executor.settings.teacher.as_dict(*Schedule().as_dict(), "encoder", "layers", "frozen_share")
        usual = _FOR_ENGLISH if self._is_english else _FOR_ALL
        is_for_all = own["encoder"] == "auto" and not self._is_english  # A user's encoder may read fewer languages.
        seeds = [] if is_for_all else [*filter(seed_files, sorted(self.languages))]
        own |= {key: value for key, value in usual.items() if own[key] in (None, "auto")}
        return SeedModel("teacher", ExtractorSettings(**own), tuple(seeds or seeded_languages()))

    @property
    def name(self) -> str:
        return self.model.extractor.encoder

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.model.fingerprints)

    def excerpts(self, entities: Sequence[Entity]) -> list[Excerpt]:
        """Choose what to label: the first entities of a sample's own order that the teacher can read."""
        ordered = sorted(entities, key=sample_rank)
        readable = (it for it in ordered if not self._is_english or it.language in (None, ENGLISH))
        return [*map(Excerpt.of, islice(readable, self.executor.settings.teacher.max_entities))]

    def label(self, excerpts: Sequence[Excerpt], work: Location) -> Iterator[Sequence[Excerpt]]:
        folder = self.model.for_workers(self.executor, work / "teacher")
        train = self.executor.settings.train
        workers = train.workers if train.device == "gpu" else None
        # A large encoder can overflow in fp16, and a GPU labels a sample in seconds at any precision.
        how = CompleteSettings(gpu_precision="fp32", device=train.device, workers=workers)
        model = PinnedModel.pin(folder, how)
        executor = self.executor.for_step("", replace(self.executor.settings, complete=how))
        parts = {part[0].key: part for part in in_batches(excerpts, _PART_EXCERPTS)}
        while parts:
            pool = executor.model_workers(model, len(parts), str(work))
            answers = pool.map_parts([[*parts.values()]], iter, _label_part, _PART_BYTES)
            with suppress(ClusterChanged), closing(answers):
                for part in answers:
                    if parts.pop(part[0].key, None):
                        yield part
        forget_copy(folder)


def _label_part(part: list[Excerpt], extract: Extract) -> list[Excerpt]:
    # Opening words that stand in for a name may be the concept itself, which a name never is.
    entities = [Entity(it.key, None if it.name == subject(None, it.text) else it.name, it.text) for it in part]
    results = (it for batch in extract(entities) for it in batch)
    pairs = zip(part, results, strict=True)
    return [replace(it, concepts=result.candidates if result.chars_read else None) for it, result in pairs]
