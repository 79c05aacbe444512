"""Builds Wiki-CKT (section 4.4): groups of three facts that differ in one entity, whose entities share a concept."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

from kpce_ray.errors import KpceError
from kpce_ray.finetuning.benchmarks import files, triples
from kpce_ray.finetuning.benchmarks.triples import SIDES, Triple
from kpce_ray.storage.files import Location
from kpce_ray.tables.dumps.wikidata import Fact


def build_transfer(folder: Location, isa: Iterable[Fact], groups: int, encoding: str) -> dict[str, bytes]:
    """Build the benchmark's files. Each group's support fact goes to train, and its two query facts to dev and test."""
    read = [triples.read_triples(source, True, encoding) for source in files.find_splits(folder).values()]
    facts = sorted({triple.fact for split in read for triple in split if triple.true is not False})
    entities, concepts = {entity for head, _, tail in facts for entity in (head, tail)}, defaultdict(set)
    for edge in isa:
        if edge.entity in entities:
            concepts[edge.entity].add(edge.value)
    if not (found := list(islice(_groups(facts, concepts), groups))):
        raise KpceError(
            f"No three facts differ only in entities that share a concept. The isA table has concepts for "
            f"{len(concepts):,} of the {len(entities):,} entities."
        )
    built = {
        f"{role}.tsv": [f"{it.head}\t{it.relation}\t{it.tail}\t{it.side}" for it in split]
        for role, split in zip(files.ROLES, zip(*found, strict=True), strict=True)
    }
    used = {part for group in found for triple in group for part in triple.fact}
    for file in (triples.ENTITY_NAMES, triples.RELATION_NAMES):
        names = triples.read_names(folder, file, encoding)
        built[file] = [f"{key}\t{name}" for key, name in names.items() if key in used]
    return {file: "".join(f"{line}\n" for line in lines).encode() for file, lines in built.items() if lines}


def _groups(facts: list[tuple[str, str, str]], concepts: dict[str, set[str]]) -> Iterator[list[Triple]]:
    """Yield groups, trying rare concepts first. A query's distinguishing entity appears in no support fact."""
    generator, frames = random.Random(0), defaultdict(list)
    for head, relation, tail in facts:
        frames["head", relation, tail].append(head)
        frames["tail", relation, head].append(tail)
    sizes = Counter(concept for held in concepts.values() for concept in held)
    supporting, queried, used = set[str](), set[str](), set[tuple[str, str, str]]()
    for side, relation, fixed in generator.sample(list(frames), len(frames)):
        sharing = defaultdict(list)
        made = {
            entity: Triple(*((entity, relation, fixed) if side == SIDES[0] else (fixed, relation, entity)), side=side)
            for entity in frames[side, relation, fixed]
            if entity != fixed and fixed not in queried
        }
        for entity, triple in made.items():
            for concept in concepts.get(entity, ()) if triple.fact not in used else ():
                sharing[concept].append(entity)
        for concept in sorted(sharing, key=lambda concept: (sizes[concept], concept)):
            members = generator.sample(sharing[concept], len(sharing[concept]))
            support = next((entity for entity in members if entity not in queried), None)
            queries = [entity for entity in members if entity != support and entity not in supporting][:2]
            if support and len(queries) == 2:
                supporting |= {support, fixed}
                queried.update(queries)
                used.update(made[entity].fact for entity in (support, *queries))
                yield [made[entity] for entity in (support, *queries)]
                break
