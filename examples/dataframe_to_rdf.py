"""From a pandas DataFrame to N-Triples, without Ray. The entities and classes are invented.

Run `kpce demo` once for a model, and then: python examples/dataframe_to_rdf.py out/demo/model edges.nt
"""

import sys
from pathlib import Path

import pandas as pd

import kpce_ray

model, out = sys.argv[1:]

entities = pd.DataFrame(
    {
        "id": ["e1", "e2", "e3", "e4"],
        "name": ["Lume", "Orsa Veltri", "Pell Tower", "Brack"],
        "abstract": [
            "Lume is a coastal city in northern Vessia.",
            "Orsa Veltri was an Italian painter.",
            "Pell Tower is a lighthouse.",
            None,
        ],
        "concepts": [["city"], None, None, None],
    }
)
classes = pd.DataFrame({"id": ["c1", "c2", "c3"], "label": ["city", "painter", "lighthouse"]})

found = kpce_ray.load(model).complete(entities)
print(found.edges[["entity_name", "concept", "score", "known"]])

linked = kpce_ray.link(found, classes)

# A reviewer's verdicts are kept in a folder, so that they hold next month too.
decisions = Path(out).with_name("decisions")
verdicts = pd.DataFrame({"entity_id": ["e3"], "concept": ["lighthouse"], "verdict": ["no"]})
kpce_ray.review(linked, verdicts=verdicts, decisions=decisions)

summary = kpce_ray.export(linked, out, format="ntriples", only="new", decisions=decisions, overwrite=True)
print(f"Wrote {summary.edges} edges to {summary.out}, and left out {summary.rejected} that was rejected.")
