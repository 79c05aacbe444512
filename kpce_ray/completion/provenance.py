"""What a completion tells its report about the input, the model and the settings."""

from kpce_ray.config import Settings, flatten
from kpce_ray.extraction.card import read_card
from kpce_ray.extraction.loading import PinnedModel, local_model
from kpce_ray.outputs.report.findings import Provenance
from kpce_ray.outputs.report.page import nameable
from kpce_ray.storage.files import Location, parent
from kpce_ray.tables.frames import MemoryFile
from kpce_ray.tables.shards import Survey
from kpce_ray.tables.sources import IMPORT_CARD, Source


def provenance_of(survey: Survey, model: PinnedModel, previous: Location | None) -> Provenance:
    card, (given, is_import) = read_card(local_model(model.folder)), _input_of(survey.sources)
    validation = card.training.get("validation", {})
    held_out = validation.get("entities", 0) if model.threshold == card.threshold else 0
    usual = dict(flatten(Settings().as_dict("input", "complete")))
    reading = model.settings.as_dict("candidate_floor", "max_chars", "max_topics", "read_all")
    used = flatten({"input": survey.settings.as_dict(), "complete": reading})
    return Provenance(
        input=nameable(given) if given else None,
        is_import=is_import,
        model=nameable(model.folder),
        agreement=validation.get("precision") if held_out else None,
        held_out=held_out,
        previous=nameable(previous) if previous else None,
        settings=tuple(nameable(f"{key}={value}") for key, value in used if value != usual[key]),
    )


def _input_of(sources: list[Source]) -> tuple[Location | None, bool]:
    """The folder of the input's files or else its only file, and whether it is an import. A table in memory is None."""
    if isinstance(file := sources[0].path, MemoryFile):
        return None, False
    folder = file
    for _ in sources[0].name.split("/"):
        folder = parent(folder)
    is_import = sources[0].name.startswith("part-") and (folder / IMPORT_CARD).is_file()
    return folder if is_import or len(sources) > 1 else file, is_import
