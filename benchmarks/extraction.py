"""Scores an English model on the strict set, the cases and the judged entities, or on Stack Overflow's tags."""

import argparse
import json
import runpy
from pathlib import Path
from tempfile import TemporaryDirectory

from common import SHARED, edges, entities, judged_scores, machine, rows

from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.runtimes import OnnxRuntime

STRICT = runpy.run_path(str(SHARED / "bin" / "score-strict"))


def strict(model: Extractor) -> None:
    gold, results = rows("en", "strict"), model.extract_many(entities("en", "strict"))
    for threshold in (model.threshold, 0.6, 0.7, 0.8, 0.9, 0.95):
        found = ([it.concept for it in result.candidates if it.score >= threshold] for result in results)
        print(
            f"strict at {threshold}:", STRICT["score"](gold, dict(zip((it["id"] for it in gold), found, strict=True)))
        )


def meaning(model: Extractor) -> None:
    cases = map(json.loads, (SHARED / "cases/meaning.jsonl").read_text().splitlines())
    passed = []
    for case in (it for it in cases if "German" not in it["kind"]):
        found = {it.concept for it in model.extract(case["abstract"]).concepts}
        passed.append(found.issuperset(case["wanted"]) and found.isdisjoint(case["forbidden"]))
        if not passed[-1]:
            print(f"  {case['kind']}: {case['abstract']} {found}")
    print(f"Cases of meaning: {sum(passed)} of {len(passed)}")


def tags(model: Extractor) -> None:
    """A few rows mark several heads, with commas between them. Any of those counts."""
    test, right = [it for it in rows("en_stackoverflow_tags", "entities") if it["split"] == "test"], 0
    for row in test:
        marked = {STRICT["key"](word) for concept in row["concepts"] for word in concept.split(",")}
        best = model.extract(row["abstract"], row["name"]).candidates[:1]
        right += any(STRICT["key"](it.concept.partition(" of ")[0].split()[-1]) in marked for it in best)
    print(f"The best concept has the marked head for {right} of {len(test)} tags ({right / len(test):.3f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--tags", action="store_true", help="Score the test split of Stack Overflow's tags.")
    arguments = parser.parse_args()
    model = Extractor(arguments.model, OnnxRuntime(arguments.model, threads=1))
    print(machine())
    if arguments.tags:
        return tags(model)
    strict(model)
    meaning(model)
    with TemporaryDirectory() as scratch:
        file = edges(model, entities("en-judged", "concepts"), Path(scratch) / "edges.jsonl")
        print("judged:", judged_scores("en-judged", file)["EDGES"])


if __name__ == "__main__":
    main()
