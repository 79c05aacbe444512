"""What verdicts on the edges that `kpce review --teach` chooses gain over as many on the audit's random ones.

The English strict set is cut in half. One half's labels stand in for the reviewer, the model is trained further on that
half with the verdicts, and the other half scores it. Then the halves swap. Every model made here is thrown away.
"""

import argparse
import runpy
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from common import SHARED, machine, rows, write_rows

import kpce_ray

STRICT = runpy.run_path(str(SHARED / "bin" / "score-strict"))
# Topics and types are not what is measured, and hardly any entity is held out from so few.
SETTINGS = ["execution.executor=process", "types.enabled=false", "train.validation_share=0.01"]
# The verdicts correct the teacher's labels, as in a large graph. In so few steps, the seed corpus would drown them.
SETTINGS += ["teacher.enabled=true", "labels.seed=false", "labels.patterns=false"]
SETTINGS += ["extractor.min_steps=60", "extractor.max_steps=60", "extractor.learning_rate=5e-5"]
Entities = list[dict[str, Any]]


def inputs(entities: Entities) -> Entities:
    return [{key: it[key] for key in ("id", "name", "abstract")} for it in entities]


def review(output: Path, entities: Entities, decisions: Path, size: int, teach: bool) -> None:
    """Answer as the labels do. An optional concept is right."""
    options, by_id = {"decisions": decisions, "size": size, "teach": teach}, {it["id"]: it for it in entities}
    asked = kpce_ray.review(output, **options).undecided
    right = [not STRICT["errors"](by_id[it["entity_id"]], [it["concept"]])[0] for it in asked.to_pylist()]
    kpce_ray.review(output, verdicts={"edge_id": asked["edge_id"].to_pylist(), "verdict": right}, **options)
    print(f"  {decisions.name}: {len(right)} verdicts, {right.count(False)} of them no", flush=True)


def tallies(model: Path, entities: Entities, threshold: float) -> list[list[int]]:
    """Each entity's right, wrong and missed concepts."""
    loaded = kpce_ray.load(model, settings={"complete.threshold": threshold})
    found = {it["id"]: [c.concept for c in loaded.extract(it["abstract"], it["name"]).concepts] for it in entities}
    return [[STRICT["score"]([it], found)[key] for key in ("right", "wrong", "missed")] for it in entities]


def f1(counts: np.ndarray) -> np.ndarray:
    right, wrong, missed = np.moveaxis(counts.sum(-2), -1, 0)
    return 2 * right / (2 * right + wrong + missed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--size", type=int, default=200, help="The number of verdicts.")
    parser.add_argument("--halves", type=int, choices=[1, 2], default=2, help="With 1, the halves do not swap.")
    parser.add_argument("--control", action="store_true", help="Also train with no verdicts.")
    parser.add_argument("--set", action="append", default=[], help="A setting for the trainings. Repeatable.")
    arguments, every, started = parser.parse_args(), rows("en", "strict"), time.monotonic()
    model, settings = arguments.model, [*SETTINGS, *arguments.set]
    counts = {arm: [] for arm in ["untrained", *["no verdicts"] * arguments.control, "random", "chosen"]}
    for half in range(arguments.halves):
        reviewed, scored = every[half::2], every[1 - half :: 2]
        with tempfile.TemporaryDirectory() as scratch:
            table = write_rows((folder := Path(scratch)) / "entities.jsonl", inputs(reviewed))
            output = kpce_ray.complete(table, model, folder / "out", settings=SETTINGS[:1])
            for arm in counts:
                decisions, trained = folder / arm if arm in ("random", "chosen") else None, folder / f"{arm} model"
                if decisions:
                    review(output.folder, reviewed, decisions, arguments.size, teach=arm == "chosen")
                if arm != "untrained":
                    kpce_ray.train(table, trained, init=model, decisions=decisions, settings=settings)
                # A threshold tuned on so few entities would be noise, so every model keeps the first one's.
                counts[arm] += tallies(model if arm == "untrained" else trained, scored, output.threshold)

    print(f"{len(counts['chosen'])} entities scored in {(time.monotonic() - started) / 60:.1f} minutes on {machine()}")
    draws = np.random.default_rng(0).integers(len(counts["chosen"]), size=(2000, len(counts["chosen"])))
    for arm, found in counts.items():
        right, wrong, missed = np.sum(found, axis=0)
        low, high = np.percentile(f1(np.array(found)[draws]) - f1(np.array(counts["random"])[draws]), [2.5, 97.5])
        print(
            f"{arm:12} precision {right / (right + wrong):.3f}, recall {right / (right + missed):.3f}, "
            f"F1 {f1(np.array(found)):.3f}; less random's, {low:+.3f} to {high:+.3f} (95%, resampling entities)"
        )


if __name__ == "__main__":
    main()
