"""Runs `kpce evaluate` with the volunteers' votes as reviews, and checks calibration on edges that it did not see."""

import argparse
import random
import re
import subprocess
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from common import KPCE, dataset, machine, rows, write_rows

from kpce_ray.graph.review.calibration import GRID, ReviewedEdge, calibrate, cells
from kpce_ray.languages.text import concept_key

SPLITS = 200


def letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


def check_promise(marks: list[ReviewedEdge], target: float) -> str:
    """Calibrate on the edges of half the entities, and look at the judged edges of the others."""
    population = np.bincount(cells([mark.score for mark in marks]), minlength=len(GRID))
    entities, unseen, overall = sorted({mark.entity for mark in marks}), [], []
    for seed in range(SPLITS):
        seen = set(random.Random(seed).sample(entities, len(entities) // 2))
        if level := calibrate(population, [mark for mark in marks if mark.entity in seen], target, 0.95).chosen:
            above = [mark for mark in marks if mark.score >= level.threshold]
            unseen.append(np.mean([mark.right for mark in above if mark.entity not in seen]))
            overall.append(np.mean([mark.right for mark in above]))
    broken = [int(np.less(each, target).sum()) for each in (unseen, overall)]
    mean = f"{np.mean(unseen):.3f}" if unseen else "-"
    return f"{target}: {len(unseen)} of {SPLITS} promised; unseen precision {mean}; short on unseen, on all: {broken}"


def accepted(out: Path, run: str) -> set[tuple[str, str]]:
    table = pq.read_table(out / "candidates.parquet", filters=[("run", "=", run), ("accepted", "=", True)])
    return {(row["entity_id"], row["concept"]) for row in table.to_pylist()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("language", choices=["en", "zh"])
    parser.add_argument("--out", type=Path, required=True)
    arguments, options = parser.parse_known_args()  # The rest, such as --train, goes to `kpce evaluate`.
    out, name = arguments.out, f"{arguments.language}-judged"
    out.mkdir(parents=True, exist_ok=True)
    entities = rows(name)
    published = [{"entity_id": it["id"], "concept": c} for it in entities for c in it["systems"].get("mrc-ce", ())]
    command = [*KPCE, "evaluate", dataset(name), write_rows(out / "mrc-ce.jsonl", published), "--out", out, *options]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    votes = {(it["id"], letters(j["concept"])): j["yes"] > j["no"] for it in entities for j in it["judged"]}
    reviews, marks = {}, []
    for found in pq.read_table(out / "candidates.parquet").to_pylist():
        entity, concept = found["entity_id"], found["concept"]
        if not found["known"] and (verdict := votes.get((entity, letters(concept)))) is not None:
            row = {"entity_id": entity, "concept": concept, "verdict": verdict}
            verdict = reviews.setdefault((entity, concept_key(concept)), row)["verdict"]
            marks += [ReviewedEdge(entity, found["score"], verdict)] if found["run"] == "kpce" else []
    subprocess.run([*command, "--reviews", write_rows(out / "reviews.jsonl", list(reviews.values()))], check=True)
    own = accepted(out, "kpce")
    for run in ("several-topics", "wrong-topic"):
        print(f"{run} keeps {len(own & accepted(out, run)) / len(own):.1%} of the model's edges")
    print(f"Calibration, with {len(marks)} judged new candidates; {machine()}")
    for target in (0.7, 0.75, 0.8, 0.85, 0.9, 0.95):
        print(check_promise(marks, target))


if __name__ == "__main__":
    main()
