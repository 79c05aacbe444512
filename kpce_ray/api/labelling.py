"""Labelling a sample of abstracts with a teacher."""

from typing import Unpack

from kpce_ray.api.options import Options, PathLike, Table, place
from kpce_ray.api.work import executor_of, readable
from kpce_ray.errors import KpceError
from kpce_ray.execution.local import LocalExecutor
from kpce_ray.execution.survey import holding, survey_input
from kpce_ray.labelling.llm_teacher import LlmTeacher
from kpce_ray.labelling.stored import LabelsManifest, store_labels
from kpce_ray.storage.manifests import Stored
from kpce_ray.tables.fields import entity_layout
from kpce_ray.training.languages import settle_languages
from kpce_ray.training.sample import draw_sample
from kpce_ray.training.teacher import SeedTeacher


def label(
    entities: Table, out: PathLike, *, llm: str | None = None, llm_model: str | None = None, **options: Unpack[Options]
) -> Stored[LabelsManifest]:
    """Have a teacher mark the concepts in a sample of the abstracts, and write its labels to the folder `out`.

    The teacher is the built-in one, or the model `llm_model` of the OpenAI-compatible server at the address `llm`.
    `train` learns from the folder. An interrupted job goes on from the answers that it has.
    """
    if llm is None and llm_model is not None:
        raise KpceError("--llm-model needs --llm, the server's address. There is no default address.")
    executor, folder = executor_of(options, entities), place(out)
    settings = executor.settings
    if llm is not None and settings.execution.executor == "auto":  # The server does the work, so Ray would only wait.
        executor = LocalExecutor(settings, executor.on_progress)
    asked = None if llm is None else LlmTeacher.at(llm, llm_model, settings.llm)
    with holding(readable(entities, entity_layout(settings.input)), executor, folder) as (sources, [lock]):
        sample = draw_sample(survey_input(sources, executor), executor, settings.teacher.max_entities)
        languages, sample = settle_languages(sample, settings)
        teacher = asked or SeedTeacher(executor, tuple(languages))
        if not (excerpts := teacher.excerpts(sample)):
            raise KpceError("No sampled abstract is in the language of train.languages.")
        overwrite = options.get("overwrite", False)
        return Stored(folder, store_labels(excerpts, teacher, folder, executor.on_progress, overwrite, lock))
