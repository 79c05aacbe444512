"""The first step of a training: draws a sample of the entities, and labels it from every source that there is."""

from kpce_ray.errors import KpceError
from kpce_ray.labelling.conventions import find_conventions
from kpce_ray.labelling.distant import DistantLabeller
from kpce_ray.labelling.labeller import Labeller
from kpce_ray.labelling.reviewed import ReviewedLabeller
from kpce_ray.labelling.sources import LabelSources
from kpce_ray.labelling.stored import LabelsFolder, key_of, read_labels, store_labels
from kpce_ray.labelling.taught import TaughtLabeller
from kpce_ray.storage.locks import Confirm
from kpce_ray.tables.shards import Survey
from kpce_ray.training.duration import announce_training
from kpce_ray.training.folder import ModelFolder
from kpce_ray.training.job import Training
from kpce_ray.training.languages import announce_languages, settle_languages
from kpce_ray.training.sample import SharedSample, draw_sample
from kpce_ray.training.teacher import SeedTeacher


def label_sample(
    training: Training, survey: Survey, target: ModelFolder, confirm: Confirm
) -> tuple[SharedSample, LabelSources, str]:
    """Return the labelled sample, the sources of its labels, and the name of its teacher if it had one."""
    executor, settings, folder = training.executor, training.executor.settings, training.labels
    excerpts = read_labels(folder) if folder else {}

    def labeller(is_covered: bool = False, conventions: frozenset[str] = frozenset()) -> Labeller:
        found: Labeller = DistantLabeller(settings.labels, settings.train.seed, is_covered)
        found = TaughtLabeller(found, excerpts, conventions) if excerpts else found
        return ReviewedLabeller(found, training.decisions) if training.decisions else found

    entities = draw_sample(survey, executor, settings.train.max_entities, also=labeller().insists_on)
    if folder and not any(key_of(entity) in excerpts for entity in entities):
        raise KpceError(f"{folder} has no label for any of these names and abstracts. Was it made from this table?")
    languages, entities = settle_languages(entities, settings)
    announce_languages(entities, languages)
    sources = LabelSources.choose(settings, languages, len(entities), bool(folder))
    teacher = SeedTeacher(executor, sources.languages)
    asked = teacher.excerpts(entities) if sources.teacher else []
    announce_training(training, entities, sources, teacher, asked or [*excerpts.values()])
    if asked:
        folder = training.kept_labels or target.work / "labels"
        store_labels(asked, teacher, folder, executor.on_progress, True, confirm)
        excerpts = read_labels(folder)
    is_covered = sources.is_seeded or (bool(excerpts) and not sources.patterns)
    conventions = find_conventions(entities, excerpts)
    labelled = SharedSample.labelled(entities, labeller(is_covered, conventions), executor)
    return labelled, sources, LabelsFolder.read(folder).teacher if folder else ""
