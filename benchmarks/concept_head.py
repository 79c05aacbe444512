"""Trains on a graph's typed entities, hides the classes of the others, and scores their types beside TF-IDF's."""

import argparse
import csv
import hashlib
import random
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import pyarrow.parquet as pq
from common import SHARED, machine, measure, rows, write_rows
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from kpce_ray.concept_head.classes import ClassIndex
from kpce_ray.languages.nouns import name_key
from kpce_ray.outputs.finished import FinishedOutput

Rows = list[dict[str, Any]]
GRAPHS = {
    "dbpedia": ("en_dbpedia70", "typing"),
    "left-out": ("en_dbpedia70", "typing"),
    "esco": ("en_esco_occupations", "typing"),
    "french-esco": ("fr_esco_occupations", "typing"),
    "diseases": ("en_disease_ontology", "typing"),
    "wikidata": ("en_wikipedia_wikidata", "entities"),
}
MANY_CLASSES = 50_000


def sha1(text: str) -> int:
    return int(hashlib.sha1(text.encode()).hexdigest(), 16)


def split(graph: str) -> tuple[Rows, Rows, Rows]:
    """The training rows, the test rows, and all the rows of any classes that are left out of training."""
    table = rows(*GRAPHS[graph])
    left_out = sorted({row["concept_ids"][0] for row in table}, key=sha1)[: 10 * (graph == "left-out")]
    parts: dict[str, Rows] = {"train": [], "test": [], "left out": []}
    for row in table:
        part = row.get("split") or ("train" if sha1(row["id"]) % 5 else "test")
        parts["left out" if row["concept_ids"][0] in left_out else part].append(row)
    return parts["train"], parts["test"], parts["left out"]


def padded_classes(file: Path, out: Path) -> Path:
    """The classes, and others with no entities that are named by pairs of their labels, up to 50,000 in all."""
    with file.open(encoding="utf-8") as lines:
        header, *classes = csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)
    pairs = random.Random(0).sample([*product(classes[:1000], repeat=2)], MANY_CLASSES - len(classes))
    made = [[f"made-{n}", f"{a[1].split()[0]} {b[1]}", b[0]] for n, (a, b) in enumerate(pairs)]
    out.write_text("".join("\t".join(row) + "\n" for row in [header, *classes, *made]), encoding="utf-8")
    return out


def tf_idf(train: Rows, test: Rows, column: str) -> float:
    texts, classes = zip(*((f"{it['name']} {it['abstract']}", own) for it in train for own in it[column]), strict=True)
    model = make_pipeline(TfidfVectorizer(sublinear_tf=True, min_df=2), LinearSVC()).fit(texts, classes)
    best = model.predict([f"{it['name']} {it['abstract']}" for it in test])
    return fmean(found in row[column] for found, row in zip(best, test, strict=True))


def score(output: FinishedOutput, classes: ClassIndex, test: Rows, left_out: Rows) -> None:
    """A type is right if it is one of the entity's hidden classes, or above one."""
    own = {it["id"]: classes.of(it["concepts"], it["concept_ids"]) for it in test + left_out}
    best = {it["entity_id"]: it["type_candidates"][:1] for it in output.read("entities").to_pylist()}
    types: dict[str, list[int]] = {key: [] for key in own}
    for it in output.read("types").to_pylist():
        types[it["entity_id"]].append(classes.places[it["class_id"]])

    def marks(table: Rows) -> list[list[bool]]:
        return [[place in classes.with_ancestors(own[it["id"]]) for place in types[it["id"]]] for it in table]

    right = fmean(any(classes.places[it["class_id"]] in own[row["id"]] for it in best[row["id"]]) for row in test)
    every = [mark for found in marks(test) for mark in found]
    print(f"Best class right: {right:.3f} of {len(test):,} entities")
    print(f"Typed: {fmean(map(bool, marks(test))):.3f}, with {len(every):,} types, precision {fmean(every or [0]):.3f}")
    print(
        f"Typed with a hidden class itself: {fmean(not own[it['id']].isdisjoint(types[it['id']]) for it in test):.3f}"
    )
    print(f"Promised: {output.manifest.types}")
    if left_out:
        print(
            f"Of {len(left_out):,} entities of classes left out, {fmean(not all(it) for it in marks(left_out)):.3f} got"
        )
        print(f"  a wrong class, and {fmean(bool(it) and all(it) for it in marks(left_out)):.3f} only right ones")


def recovered(output: FinishedOutput, test: Rows, out: Path) -> None:
    """The share of the hidden edges that a type or a span gives back, once linked to the graph's class names."""
    labels = sorted({name_key(it): it for row in rows(*GRAPHS["wikidata"]) for it in row["concepts"]}.values())
    classes = write_rows(out / "classes.jsonl", [{"id": it, "label": it} for it in labels])
    measure("spans", "link", output.folder, "--classes", classes)
    hidden = {(row["id"], name_key(it)) for row in test for it in row["concepts"]}
    spans, types = (
        {(it["entity_id"], name_key(it["class_label"] or "")) for it in pq.read_table(output.folder / name).to_pylist()}
        for name in ("links/edges", "types")
    )
    shares = (f"{len(hidden & found) / len(hidden):.3f}" for found in (spans, types, spans | types))
    print("Hidden edges recovered by spans, by types and by both:", *shares)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", choices=GRAPHS)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--many-classes", action="store_true", help="Add made-up classes, up to 50,000.")
    parser.add_argument("--rows", type=int, help="Train on a fixed sample of this many rows.")
    parser.add_argument("--skip-baseline", action="store_true")
    parser.add_argument("--model", type=Path, help="A model that was trained on this graph's training rows.")
    arguments, options = parser.parse_known_args()  # The rest, such as --set, goes to both commands.
    graph, out, (train, test, left_out) = arguments.graph, arguments.out, split(arguments.graph)
    train = sorted(train, key=lambda row: sha1(row["id"]))[: arguments.rows] if arguments.rows else train
    out.mkdir(parents=True, exist_ok=True)
    file, model = SHARED / f"data/typing/{GRAPHS[graph][0]}-classes.tsv", arguments.model or out / "model"
    file = padded_classes(file, out / "classes.tsv") if arguments.many_classes else file
    print(machine())
    if not arguments.model:
        given = ["--classes", file] if file.exists() else []
        measure(graph, "train", write_rows(out / "train.jsonl", train), *given, "--out", model, *options)
    hidden = write_rows(
        out / "test.jsonl", [{key: it[key] for key in ("id", "name", "abstract")} for it in test + left_out]
    )
    measure(graph, "complete", hidden, "--model", model, "--out", out / "test", "--overwrite", *options)
    score(output := FinishedOutput.open(out / "test"), ClassIndex.read(model), test, left_out)
    if graph == "wikidata":
        recovered(output, test, out)
    if not arguments.skip_baseline:
        print(f"TF-IDF's best class right: {tf_idf(train, test, 'concept_ids' if file.exists() else 'concepts'):.3f}")


if __name__ == "__main__":
    main()
