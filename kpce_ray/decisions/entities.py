"""Compares an output's entities with those that some decisions were made on."""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.tables import CHANGES, RENAMED, read_tables, select
from kpce_ray.tables.identity import ROW_ID, TEXT_ID_OF_DIGEST, is_text_id
from kpce_ray.tables.scratch import Scratch, scratch

Sample: TypeAlias = list[list[Any]]
"""A graph's sample: the id, name and text digest of each of the entities whose ids have the lowest hashes."""

_SAMPLE = 2000
_SAME_SHARE, _PLAINLY = 0.5, 1.6
_GLANCE, _LEAST_GLANCED_FILES, _LEAST_GLANCED_MATCHES = 25, 16, 20
_COLUMNS = ["entity_id", "entity_name", "digest", "former_ids"]


class GraphEntities(ExitStack):
    """An output's entities in a scratch database, which is loaded on first use within a `with` block."""

    def __init__(self, output: FinishedOutput) -> None:
        super().__init__()
        self._output = output

    @cached_property
    def _db(self) -> Scratch:
        return _loaded(self.enter_context(scratch()), self._output, self._output.standing_entities(_COLUMNS))

    def sample(self) -> Sample:
        query = "SELECT entity_id, left(entity_name, 100), digest FROM entities ORDER BY md5(entity_id) LIMIT ?"
        return [[*row] for row in self._db.run(query, _SAMPLE)]

    def are_those_of(self, sample: Sample) -> bool:
        """Whether a sample is of this graph. A part of a large output can show that it is, but never that it is not.

        The sample may be from a run on a few of the graph's files, which that part can miss.
        """
        rows = {name: count for name, count in self._output.manifest.files.items() if name.startswith("entities/")}
        if (
            len(some := [self._output.folder / it for it in [*filter(rows.get, rows)][::_GLANCE]])
            >= _LEAST_GLANCED_FILES
        ):
            with scratch() as db:
                _loaded(db, self._output, read_tables(some, "entities", _COLUMNS))
                shared, needed = _matches(db, sample, db.count("entities") / sum(rows.values()))
            if needed >= _LEAST_GLANCED_MATCHES and shared >= _PLAINLY * needed:
                return True
        shared, needed = _matches(self._db, sample)
        return shared >= needed


def other_ids(output: FinishedOutput, decided: set[str]) -> dict[str, list[str]]:
    """Map each entity to those of the `decided` ids that are gone, and that were its former id or its text's id."""
    if not decided:
        return {}
    ids = pa.array(decided, pa.string())
    digests = pa.array([int(it.split("-")[1], 16) for it in decided if is_text_id(it)], pa.uint64()).view(pa.int64())
    is_concerned = pc.field("entity_id").isin(ids) | pc.field("digest").isin(digests)
    is_concerned |= pc.list_value_length(pc.field("former_ids")) > 0
    with scratch() as db:
        _loaded(db, output, (it.filter(is_concerned) for it in output.standing_entities(_COLUMNS)))
        db.load("decided", pa.schema({"former_id": pa.string()}), [pa.table({"former_id": ids})])
        query = f"""
            SELECT entity_id, list(DISTINCT former_id ORDER BY former_id)
            FROM (FROM formers UNION ALL SELECT entity_id, {TEXT_ID_OF_DIGEST} FROM entities)
            SEMI JOIN (FROM decided WHERE former_id NOT IN (SELECT entity_id FROM entities)) USING (former_id)
            GROUP BY entity_id
        """
        return dict(db.run(query))


def _loaded(db: Scratch, output: FinishedOutput, entities: Iterable[pa.Table]) -> Scratch:
    db.load("entities", select("entities", _COLUMNS), filter(len, entities))
    db.load("renamed", CHANGES[RENAMED], output.table(RENAMED))
    db.run(f"""
        CREATE VIEW formers AS SELECT entity_id, unnest(former_ids) AS former_id FROM entities
        UNION ALL SELECT entity_id, former_id FROM renamed
            WHERE reason = 'row' OR NOT regexp_full_match(former_id, '{ROW_ID}')
    """)
    return db


def _matches(db: Scratch, sample: Sample, share: float = 1) -> tuple[int, float]:
    """How many of a sample match, and how many must, if `db` holds this `share` of the output's entities.

    Entities match by text, or by id and name, since ids alone recur.
    """
    db.run("DROP TABLE IF EXISTS sampled")
    db.load_rows("sampled", select("entities", _COLUMNS[:3]), sample)
    named = "SELECT entity_id, left(entity_name, 100) AS name, digest FROM entities"
    shared = db.count(f"""(
        SELECT entity_id FROM sampled SEMI JOIN entities USING (digest)
        UNION SELECT a.entity_id FROM sampled a
        JOIN ({named} UNION ALL SELECT former_id, name, digest FROM ({named}) JOIN formers USING (entity_id)) b
        USING (entity_id)
        WHERE a.entity_name = name OR (coalesce(a.entity_name, name) ISNULL AND (a.digest = b.digest) ISNULL)
    )""")
    # An output may be only a part of the graph, so count only its entities that the sample could hold.
    reach = "true" if len(sample) < _SAMPLE else "md5(entity_id) <= (SELECT max(md5(entity_id)) FROM sampled)"
    return shared, _SAME_SHARE * max(min(share * len(sample), db.count(f"entities WHERE {reach}")), 1)
