"""An output's report.html."""

from collections import Counter
from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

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
    scores, samples = np.zeros(_BINS, np.int64), list[dict[str, Any]]()
    for table in read("entities", ["topic", "candidates"]):
        topics.update({it["values"]: it["counts"] for it in table["topic"].drop_null().value_counts().to_pylist()})
        found = pc.struct_field(pc.list_flatten(table["candidates"]), "score").to_numpy()
        scores += np.histogram(found.clip(max=1), _BINS, (0, 1))[0]
    for table in read("rejects", ["reason"]):
        reasons.update(regex.sub(r"(?<=column |has )\d+", "N", reason)[:200] for reason in table["reason"].to_pylist())
    step = max(manifest.counts["new_edges"] // _SAMPLES, 1)

    def new_concepts(table: pa.Table) -> pa.Table:
        new = table.filter(pc.invert(table["known"]))
        samples.extend(new.take(np.arange(0, len(new), step)).to_pylist())
        return with_keys(new.select(["concept"]))

    with scratch() as db:
        db.load("fresh", keyed(select("edges", ["concept"])), map(new_concepts, read("edges")))
        top = "SELECT key, count(*) AS edges FROM fresh GROUP BY key ORDER BY edges DESC, key LIMIT ?"
        spelt = f"SELECT key, concept, edges, count(*) AS uses FROM fresh JOIN ({top}) USING (key) GROUP BY ALL"
        best = db.run(f"SELECT DISTINCT ON (key) concept, edges FROM ({spelt}) ORDER BY key, uses DESC, concept", _TOP)
    page = Template((files(__package__) / REPORT).read_text("utf-8"), autoescape=True).render(
        counts=manifest.counts,
        threshold=manifest.settings["threshold"],
        topics=topics.most_common(2 * _TOP),
        concepts=sorted(best, key=lambda it: (-it[1], it[0])),
        scores=[(number / _BINS, count) for number, count in enumerate(scores.tolist())],
        samples=[(edge, *evidence(edge)) for edge in samples[:: max(len(samples) // _SAMPLES, 1)][:_SAMPLES]],
        reasons=reasons.most_common(_TOP),
    )
    return page.encode()
