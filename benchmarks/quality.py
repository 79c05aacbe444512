"""Trains with default settings, and scores the model on the judged entities, on WCL and on the traps."""

import argparse
import csv
import subprocess
import time
from collections import Counter
from pathlib import Path

from common import KPCE, dataset, judged_scores, machine, rows, write_rows

import kpce_ray
from kpce_ray.labelling.distant import hearst_concepts
from kpce_ray.languages.text import concept_key


def concepts(model, abstract: str, name: str | None) -> list[str]:
    return [found.concept for found in model.extract(abstract, name).concepts]


def head(concept: str) -> str:
    return concept_key(concept).partition(" of ")[0].rpartition(" ")[2]


def wcl(model) -> None:
    counts = Counter()
    for row in rows("wcl"):
        found, marked = concepts(model, row["abstract"], row["name"]), {*map(head, row["concepts"])}
        counts["WCL definitions"] += 1
        counts["with an edge"] += bool(found)
        counts["with the marked head as an edge's head"] += not marked.isdisjoint(map(head, found))
        counts["with the marked head in an edge"] += any(marked & {*concept_key(it).split()} for it in found)
    others = [bool(concepts(model, row["abstract"], row["name"])) for row in rows("wcl_non_definitions")]
    for name, count in counts.items():
        print(f"{name}: {count} ({count / counts['WCL definitions']:.1%})")
    print(f"Non-definitions with an edge: {sum(others)} of {len(others)} ({sum(others) / len(others):.1%})")


def traps(model, language: str) -> None:
    """Model-written sentences, each with a concept to refuse and most with one to find."""
    with Path(__file__).with_name("traps.tsv").open(encoding="utf-8") as file:
        cases = [case for case in csv.DictReader(file, delimiter="\t") if case["language"] == language]
    taken = missed = 0
    for case in cases:
        found = concepts(model, case["abstract"], case["name"])
        faults = case["refuse"] in found, bool(case["find"]) and case["find"] not in found
        taken, missed = taken + faults[0], missed + faults[1]
        if any(faults):
            print(f"  {case['kind']}: {case['abstract']} {found}")
    print(f"Of {len(cases)} traps, {taken} were taken, and {missed} lack the concept to find")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("language", choices=["en", "zh"])
    parser.add_argument("--out", type=Path, required=True, help="A new folder, for the model and its edges.")
    arguments, options = parser.parse_known_args()  # The rest, such as --set, goes to `kpce train`.
    out, judged = arguments.out, f"{arguments.language}-judged"
    out.mkdir(parents=True)

    started = time.monotonic()
    train = ["train", dataset(f"{arguments.language}-train"), "--out", out / "model", *options]
    subprocess.run([*KPCE, *train], check=True)
    minutes = (time.monotonic() - started) / 60
    subprocess.run([*KPCE, "complete", dataset(judged), "--model", out / "model", "--out", out], check=True)

    baseline = [
        {"entity_id": row["id"], "concept": row["abstract"][start:end]}
        for row in rows(judged)
        for start, end in hearst_concepts(row["abstract"])
    ]
    ours = judged_scores(judged, out / "edges")
    table = {
        "kpce-ray": ours["EDGES"],
        "our Hearst patterns": judged_scores(judged, write_rows(out / "hearst.jsonl", baseline))["EDGES"],
        **{name: ours[name] for name in ("mrc-ce", "mrc-ce, outsider")},
    }
    print(f"\nTrained in {minutes:.1f} minutes on {machine()}")
    print(" " * 20, *(f"{column:>13}" for column in ours["EDGES"]))
    for name, row in table.items():
        print(f"{name:20}", *(f"{value:>13}" for value in row.values()))
    model = kpce_ray.load(out / "model")
    traps(model, arguments.language)
    if arguments.language == "en":
        wcl(model)


if __name__ == "__main__":
    main()
