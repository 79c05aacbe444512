"""Settles the languages that a model is trained for, and tells the user how well each is supported."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from heapq import nsmallest

from kpce_ray.config import Settings
from kpce_ray.labelling.seed_corpus import seed_files
from kpce_ray.languages.codes import MEASURED, given_languages, language_name
from kpce_ray.languages.detection import common_languages, language_of
from kpce_ray.records import Entity
from kpce_ray.tables.shards import id_hash

logger = logging.getLogger(__name__)

_COUNTED, _SHOWN = 2000, 12


def settle_languages(entities: Sequence[Entity], settings: Settings) -> tuple[list[str], list[Entity]]:
    """The languages to train for, and the entities with the language of each filled in."""
    given = given_languages("train.languages", settings.train.languages)
    languages = given or [*common_languages(nsmallest(_COUNTED, entities, id_hash))]
    return languages, [replace(it, language=language_of(it.abstract or "", languages, it.language)) for it in entities]


def announce_languages(entities: Sequence[Entity], languages: Sequence[str]) -> None:
    counts = Counter(entity.language or "" for entity in entities)
    for code in languages[:_SHOWN]:
        share = f"{counts[code] / len(entities):.0%}"
        logger.info("%s of the abstracts are in %s. %s", share, language_name(code), _support(code))
    if len(languages) > _SHOWN:
        logger.info("The model is also trained for %s.", ", ".join(languages[_SHOWN:]))
    if others := [code for code, _ in counts.most_common() if code not in languages]:
        logger.warning(
            "%s of the %s sampled abstracts are in other languages (%s). Those that the model cannot read get the "
            "status unreadable_text. To train for the commonest too, set train.languages=%s.",
            f"{sum(counts[code] for code in others):,}",
            f"{len(entities):,}",
            ", ".join(others[:_SHOWN]),
            ",".join([*languages, others[0]]),
        )


def _support(code: str) -> str:
    if not seed_files(code):
        return "It has no seed rows, so it is learnt from other languages, and its quality is not measured."
    return "It has seed rows, and its quality is " + ("measured." if code in MEASURED else "not measured.")
