"""An output's report.html."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from kpce_ray.outputs.all_edges import as_edges
from kpce_ray.outputs.manifest import OutputManifest
from kpce_ray.outputs.tables import evidence, read_tables, select
from kpce_ray.storage.files import Location
from kpce_ray.tables.scratch import keyed, scratch, with_keys

REPORT = "report.html"
MARK = b'<meta name="generator" content="kpce-ray">'

_BINS, _TOP, _SAMPLES = 20, 15, 12


def report_page(manifest: OutputManifest, places: Mapping[str, Location]) -> bytes:
    """Render an output's report as HTML. `places` maps each of the manifest's files to the folder that holds it."""
    from jinja2 import Template

    def read(table: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
        own = [places[file] / file for file in manifest.files if file.startswith(f"{table}/")]
        return read_tables(own, table, columns)

    topics, reasons = Counter[str](), Counter[str]()
    scores, samples = np.zeros(_BINS, np.int64), defaultdict[str, list[dict[str, Any]]](list)
    for table in read("entities", ["topic", "candidates"]):
        topics.update({it["values"]: it["counts"] for it in table["topic"].drop_null().value_counts().to_pylist()})
        found = pc.struct_field(pc.list_flatten(table["candidates"]), "score").to_numpy()
        scores += np.histogram(found.clip(max=1), _BINS, (0, 1))[0]
    for table in read("rejects", ["reason"]):
        reasons.update(regex.sub(r"(?<=column |has )\d+", "N", reason)[:200] for reason in table["reason"].to_pylist())

    def new_rows(name: str) -> Iterator[pa.Table]:
        """Yield the edges or types that the graph lacks, and keep an even sample of them."""
        step = max(manifest.counts.get(f"new_{name}", 0) // _SAMPLES, 1)
        for table in map(as_edges, read(name)):
            new = table.filter(pc.invert(table["known"]))
            samples[name] += new.take(np.arange(0, len(new), step)).to_pylist()
            yield new

    classes = Counter[tuple[str, str]]()
    for table in new_rows("types"):
        found = table.group_by(["concept", "type_id"]).aggregate([([], "count_all")]).to_pylist()
        classes.update({(it["concept"], it["type_id"]): it["count_all"] for it in found})
    with scratch() as db:
        fresh = (with_keys(table.select(["concept"])) for table in new_rows("edges"))
        db.load("fresh", keyed(select("edges", ["concept"])), fresh)
        top = "SELECT key, count(*) AS edges FROM fresh GROUP BY key ORDER BY edges DESC, key LIMIT ?"
        spelt = f"SELECT key, concept, edges, count(*) AS uses FROM fresh JOIN ({top}) USING (key) GROUP BY ALL"
        best = db.run(f"SELECT DISTINCT ON (key) concept, edges FROM ({spelt}) ORDER BY key, uses DESC, concept", _TOP)
    page = Template((files(__package__) / REPORT).read_text("utf-8"), autoescape=True).render(
        counts=manifest.counts,
        threshold=manifest.settings["threshold"],
        topics=topics.most_common(2 * _TOP),
        concepts=sorted(best, key=lambda it: (-it[1], it[0])),
        scores=[(number / _BINS, count) for number, count in enumerate(scores.tolist())],
        samples={
            name: [(edge, *evidence(edge)) for edge in rows[:: max(len(rows) // _SAMPLES, 1)][:_SAMPLES]]
            for name, rows in samples.items()
        },
        type_threshold=manifest.settings.get("type_threshold"),
        expected=manifest.types,
        classes=[
            (label, count) for (label, _), count in sorted(classes.items(), key=lambda it: (-it[1], it[0]))[:_TOP]
        ],
        reasons=reasons.most_common(_TOP),
    )
    return page.encode()
