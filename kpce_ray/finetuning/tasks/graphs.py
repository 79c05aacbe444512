"""The base of triple classification and link prediction, which see entities and relations only as names."""

from collections import Counter
from typing import Any

from kpce_ray.config import Settings
from kpce_ray.finetuning.benchmarks import triples
from kpce_ray.finetuning.benchmarks.files import Splits
from kpce_ray.finetuning.benchmarks.triples import Triple
from kpce_ray.finetuning.tasks.base import Downstream
from kpce_ray.storage.files import Location


def entity_names(splits: Splits[Triple], folder: Location, encoding: str) -> dict[str, str]:
    """Map every entity that is listed in a file or used in a triple to its name, or to "" if it has none."""
    listed = triples.read_names(folder, triples.ENTITIES, encoding)
    names = triples.read_names(folder, triples.ENTITY_NAMES, encoding)
    used = {it for row in splits.every_row for it in (row.head, row.tail)}
    return {entity: names.get(entity, "") for entity in sorted({*(listed or names), *used})}


class GraphTask(Downstream[Triple]):
    read = staticmethod(triples.read_triples)

    @classmethod
    def read_facts(cls, splits: Splits[Triple], folder: Location, settings: Settings) -> dict[str, Any]:
        encoding = settings.input.encoding
        return {
            "entities": entity_names(splits, folder, encoding),
            "relations": triples.read_names(folder, triples.RELATION_NAMES, encoding),
            "degrees": Counter(it for row in splits.train if row.true is not False for it in (row.head, row.tail)),
        }

    def is_labelled(self, row: Triple) -> bool:
        return True

    def entity(self, entity: str) -> str:
        """Return an entity's name or, if it has none, its id with spaces for underscores."""
        return self.facts["entities"].get(entity) or entity.replace("_", " ")

    def relation(self, relation: str) -> str:
        """Return a relation's name without repeated words, which Freebase's names have and which only cost time."""
        name = self.facts["relations"].get(relation) or relation.replace("_", " ").replace("/", " ")
        return " ".join(dict.fromkeys(name.replace(".", " ").split()))
