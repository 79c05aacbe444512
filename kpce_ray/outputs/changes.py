"""The tables under `changes/`, which say how an output's edges and types differ from the previous output's."""

from collections.abc import Iterable
from itertools import chain

import pyarrow as pa

from kpce_ray.outputs.all_edges import as_edges, as_types, edges_keyed, with_edge_keys
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.tables import ABSENT, ADDED, CHANGES, GRAPH_COLUMNS, KEPT, OF_TYPES, REMOVED, RENAMED, select
from kpce_ray.outputs.writer import OutputWriter, Receipt
from kpce_ray.tables.identity import ROW_ID, TEXT_ID, TEXT_ID_OF_DIGEST
from kpce_ray.tables.scratch import Scratch

_IS_MADE = f"(regexp_full_match(entity_id, '{TEXT_ID}') OR regexp_full_match(entity_id, '{ROW_ID}'))"

# `gone` are the earlier entities whose ids the input lacks. Each rule moves some of them to `renamed`.
_RENAMING = [
    "SELECT former_id, entity_id, 'merged' FROM (SELECT entity_id, unnest(former_ids) AS former_id FROM entities)",
    f"""
    SELECT DISTINCT ON (a.entity_id) a.entity_id, b.entity_id, 'text'
    FROM (SELECT *, row_number() OVER (PARTITION BY digest ORDER BY entity_id) AS place FROM gone WHERE {_IS_MADE}) a
    JOIN (SELECT *, row_number() OVER (PARTITION BY digest ORDER BY entity_id) AS place FROM entities) b USING (digest)
    ORDER BY a.entity_id, abs(a.place - b.place)
    """,
    # Matches by name, for an edited abstract, if the name is unique before and after. Format 1 has only names to go by.
    f"""
    SELECT a.entity_id, b.entity_id, CASE WHEN a.digest IS NULL THEN 'row' ELSE 'name' END
    FROM (FROM gone WHERE {_IS_MADE}) a
    JOIN (FROM entities QUALIFY count(*) OVER (PARTITION BY entity_name) = 1) b USING (entity_name)
    WHERE a.digest IS NULL OR entity_name IN (SELECT entity_name FROM earlier GROUP BY ALL HAVING count(*) = 1)
    """,
    """
    SELECT a.entity_id, b.entity_id, 'row' FROM gone a JOIN entities b ON a.entity_id = b.source || ':' || b.line
    WHERE a.digest IS NULL AND a.entity_name IS NOT DISTINCT FROM b.entity_name
    """,
]


class Changes:
    """Compares an output that is not yet published with the rows of ALL_EDGES that stood before it."""

    def __init__(
        self, db: Scratch, output: OutputWriter, receipts: Iterable[Receipt], before: Iterable[pa.Table]
    ) -> None:
        self._db, self._output = db, output
        files = [file for receipt in receipts for file in receipt.files]
        fresh = map(as_edges, chain(output.written(files, "edges"), output.written(files, "types")))
        db.load("stale", edges_keyed(), map(with_edge_keys, before))
        db.load("fresh", edges_keyed(), map(with_edge_keys, fresh))
        columns = ["entity_id", "entity_name", "status", "digest", "former_ids", "source", "line"]
        db.load("entities", select("entities", columns), output.written(files, "entities", columns))
        db.run("CREATE VIEW read AS FROM entities WHERE status NOT IN ('no_text', 'unreadable_text')")

    def follow_ids(self, previous: FinishedOutput) -> None:
        """Give the earlier edges the ids that their entities have now."""
        db = self._db
        db.load("earlier", CHANGES[ABSENT], previous.standing_entities(GRAPH_COLUMNS))
        db.load("older", CHANGES[RENAMED], previous.table(RENAMED))
        db.load("renamed", CHANGES[RENAMED], [])
        db.run("""
            CREATE TABLE gone AS FROM (
                SELECT entity_id, entity_name, digest FROM earlier
                UNION SELECT entity_id, entity_name, NULL FROM stale ANTI JOIN earlier USING (entity_id)
            ) ANTI JOIN entities USING (entity_id);
            CREATE TABLE digests AS FROM gone
        """)
        for rule in _RENAMING:
            if db.count("gone"):
                db.run(f"""
                    INSERT INTO renamed SELECT DISTINCT ON (former_id) * FROM ({rule}) AS found(former_id, id, reason)
                    WHERE former_id IN (SELECT entity_id FROM gone) ORDER BY former_id, id;
                    DELETE FROM gone WHERE entity_id IN (SELECT former_id FROM renamed)
                """)
        if db.count("renamed"):
            db.run("""
                UPDATE stale SET entity_id = renamed.entity_id FROM renamed WHERE stale.entity_id = former_id;
                DELETE FROM stale WHERE rowid NOT IN (SELECT min(rowid) FROM stale GROUP BY entity_id, key);
                UPDATE older SET entity_id = renamed.entity_id FROM renamed WHERE older.entity_id = renamed.former_id
            """)
        # Verdicts on a FILE:LINE are stored under the id of its text, so later refreshes need that id renamed too.
        db.run(f"""
            INSERT INTO renamed SELECT {TEXT_ID_OF_DIGEST}, renamed.entity_id, reason
            FROM renamed JOIN digests ON digests.entity_id = former_id
            WHERE reason = 'name' AND regexp_full_match(former_id, '{ROW_ID}');
            INSERT INTO renamed FROM older WHERE (reason = 'row' OR NOT regexp_full_match(former_id, '{ROW_ID}'))
                AND former_id NOT IN (SELECT entity_id FROM entities UNION ALL SELECT former_id FROM renamed)
        """)

    def keep_ids(self, source: FinishedOutput) -> None:
        """Take over the absent and renamed entities of `source`. This replaces `follow_ids` for a derived output."""
        self._db.load("earlier", CHANGES[ABSENT], source.table(ABSENT))
        self._db.load("renamed", CHANGES[RENAMED], source.table(RENAMED))

    def removals(self, of_types: bool) -> tuple[int, int, list[tuple[str, str]]]:
        """The number of edges or of types removed, the number that stood before, and a few of the removed ones."""
        kind = f"WHERE (type_id NOTNULL) = {of_types}"
        removed = f"{_tables(0, 0)[REMOVED]} {kind}"
        some = self._db.run(f"SELECT entity_id, concept FROM {removed} ORDER BY hash(entity_id, key) LIMIT 5")
        return self._db.count(removed), self._db.count(f"stale {kind}"), some

    def save(self, least_kept: float = 0, least_kept_type: float = 0) -> Receipt:
        """Write the changes. An entity with no readable text keeps its edges and types that reach these scores."""
        db, tables = self._db, _tables(least_kept, least_kept_type)
        found: dict[str, Iterable[pa.Table]] = {}
        for name, rows in tables.items():
            spans = f"SELECT * EXCLUDE (type_id, key, concept_key) FROM {rows} WHERE type_id ISNULL"
            found[name] = db.tables(f"{spans} ORDER BY entity_id, key")
            types = db.tables(f"FROM {rows} WHERE type_id NOTNULL ORDER BY entity_id, key")
            found[OF_TYPES[name]] = map(as_types, types)
        absent = f"earlier SEMI JOIN (FROM {tables[KEPT]}) USING (entity_id) ANTI JOIN entities USING (entity_id)"
        found[ABSENT] = db.tables(f"FROM {absent} ORDER BY entity_id")
        found[RENAMED] = db.tables("FROM renamed ORDER BY former_id")
        return self._output.save_changes(found)


def _tables(least_kept: float, least_kept_type: float) -> dict[str, str]:
    least = f"if(type_id ISNULL, {least_kept!r}::DOUBLE, {least_kept_type!r}::DOUBLE)"
    kept = f"score::DOUBLE >= {least} AND entity_id NOT IN (SELECT entity_id FROM read)"
    return {
        ADDED: "fresh ANTI JOIN stale USING (entity_id, key)",
        REMOVED: f"(FROM stale WHERE NOT ({kept})) ANTI JOIN fresh USING (entity_id, key)",
        KEPT: f"(FROM stale WHERE {kept})",
    }
