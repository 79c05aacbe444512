"""Builds items for COPEN's CSJ (similar entities) and CiC (concept in context) from a taxonomy and linked text."""

import json
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

from kpce_ray.errors import KpceError
from kpce_ray.pretraining.corpus.mentions import LinkedText
from kpce_ray.pretraining.taxonomy.folder import Taxonomy
from kpce_ray.tables.lookup import Lookup

_SHARES = {"train": (0.0, 0.7), "dev": (0.7, 0.8), "test": (0.8, 1.0)}
_CSJ_OPTIONS, _CIC_OPTIONS = 21, 5
_MAX_ENTITIES = 200_000
_CONTEXT_WORDS = 30
_TRIES = 200


class _Entity(NamedTuple):
    """An entity in context. `concepts` are sorted rarest first, and `pos` is the name's position in `words`."""

    id: str
    name: str
    words: list[str]
    pos: tuple[int, int]
    concepts: list[int]


def build_probes(texts: Iterable[LinkedText], taxonomy: Taxonomy, items: int) -> dict[str, bytes]:
    """Build at most `items` items for each task. No entity is in two splits, and concepts are asked about in turn."""
    generator, entities = random.Random(0), _entities(texts, taxonomy)
    names = [f"{it['id']}_{it['label'].replace('_', ' ')}" for it in taxonomy.concepts]
    generator.shuffle(entities)
    built = {}
    for role, (low, high) in _SHARES.items():
        own, size = entities[int(low * len(entities)) : int(high * len(entities))], max(round((high - low) * items), 1)
        rarest = defaultdict(list)
        for entity in own:
            rarest[entity.concepts[0]].append(entity)
        queue = [entity for entity in chain.from_iterable(zip_longest(*rarest.values())) if entity]
        made = {"csj": _similar(queue, generator), "cic": _in_context(queue[:size], names, generator)}
        for task, rows in made.items():
            if not (kept := [{"id": number, **row} for number, row in enumerate(islice(rows, size))]):
                raise KpceError(f"{len(entities):,} mentioned entities with concepts give no {task} item for {role}.")
            built[f"{task}/{role}.json"] = json.dumps(generator.sample(kept, len(kept)), ensure_ascii=False).encode()
    return built


def _entities(texts: Iterable[LinkedText], taxonomy: Taxonomy) -> list[_Entity]:
    """Return the mentioned entities that have concepts, each with the context of its first mention."""
    members, found = taxonomy.members(), dict[str, _Entity]()
    lookup, sizes = Lookup.of(members.entities), Counter(members.concepts.tolist())
    for linked in texts:
        places = lookup.find(mention.entity or "" for mention in linked.mentions).tolist()
        for (start, end, entity), place in zip(linked.mentions, places, strict=True):
            if entity and place >= 0 and entity not in found and (name := linked.text[start:end].split()):
                before, after = linked.text[:start].split()[-_CONTEXT_WORDS:], linked.text[end:].split()
                concepts = members.concepts[members.starts[place] : members.starts[place + 1]].tolist()
                words, pos = [*before, *name, *after[:_CONTEXT_WORDS]], (len(before), len(before) + len(name))
                found[entity] = _Entity(entity, " ".join(name), words, pos, sorted(concepts, key=sizes.__getitem__))
        if len(found) >= _MAX_ENTITIES:
            break
    return list(found.values())


def _similar(entities: list[_Entity], generator: random.Random) -> Iterator[dict[str, Any]]:
    """Yield CSJ items. The answer has the query's rarest concept. Wrong options lack it, and share fewer concepts."""
    having = defaultdict(list)
    for entity in entities:
        for concept in entity.concepts:
            having[concept].append(entity)
    for query in entities:
        own, kin = set(query.concepts), having[query.concepts[0]]
        answer = next((it for it in generator.sample(kin, min(len(kin), 2)) if it.name != query.name), None)
        if answer is None:
            continue
        shared = len(own.intersection(answer.concepts))
        others = [
            other
            for other in generator.sample(entities, min(len(entities), _TRIES))
            if query.concepts[0] not in other.concepts and len(own.intersection(other.concepts)) < shared
        ]
        if options := others[: _CSJ_OPTIONS - 1]:
            options.insert(generator.randrange(len(options) + 1), answer)
            candidates = [{"id": it.id, "name": it.name} for it in options]
            yield {"query": {"id": query.id, "name": query.name}, "candidates": candidates, "label": answer.id}


def _in_context(entities: list[_Entity], names: list[str], generator: random.Random) -> Iterator[dict[str, Any]]:
    """Yield CiC items. The answer is the rarest concept. Wrong options are others' answers, so frequency is no help."""
    for entity in entities:
        drawn = (other.concepts[0] for other in generator.choices(entities, k=_TRIES))
        answer, wrong = entity.concepts[0], [it for it in dict.fromkeys(drawn) if it not in entity.concepts]
        if options := wrong[: _CIC_OPTIONS - 1]:
            options.insert(generator.randrange(len(options) + 1), answer)
            yield {
                "sentence": " ".join(entity.words),
                "entity": {"name": entity.name, "pos": entity.pos},
                "concept_chains": [[names[option]] for option in options],
                "candidates": [names[option] for option in options],
                "label": names[answer],
            }
