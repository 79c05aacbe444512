"""Trains one model on the German, Spanish, Russian and Arabic graphs, and scores it on their strict sets."""

import argparse
import json
import runpy
import shutil
import time
from pathlib import Path

from common import SHARED, entities, machine, measure, rows, write_rows

import kpce_ray
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.runtimes import OnnxRuntime
from kpce_ray.labelling import seed_corpus

STRICT = runpy.run_path(str(SHARED / "bin" / "score-strict"))
LANGUAGES = "de", "es", "ru", "ar"


def write_graph(file: Path) -> Path:
    """The graphs share ids. The strict sets' abstracts are left out, although their labels are never used."""
    unseen = {it["abstract"][:60] for code in LANGUAGES for it in rows(code, "strict")}
    table = [
        it | {"id": f"{code}-{it['id']}"} for code in LANGUAGES for it in rows(f"{code}_wikipedia_wikidata", "entities")
    ]
    return write_rows(file, [it for it in table if it["abstract"][:60] not in unseen])


def score(folder: Path, errors: bool) -> None:
    model = Extractor(folder, OnnxRuntime(folder, threads=1))
    gold, results = {}, {}
    for code in LANGUAGES:
        gold[code] = [it | {"id": f"{code}-{it['id']}"} for it in rows(code, "strict")]
        results |= zip((it["id"] for it in gold[code]), model.extract_many(entities(code, "strict")), strict=True)
    every = [it for own in gold.values() for it in own]
    for threshold in (model.threshold, 0.4, 0.5, 0.7, 0.8, 0.9):
        found = {key: [it.concept for it in own.candidates if it.score >= threshold] for key, own in results.items()}
        for name, own in ({"all": every} | (gold if threshold == model.threshold else {})).items():
            print(f"{name} at {threshold}:", STRICT["score"](own, found))
    for row in every if errors else ():
        if any(faults := STRICT["errors"](row, [it.concept for it in results[row["id"]].concepts])):
            print(row["abstract"], "\n  wrong: {}, missed: {}".format(*faults))
    for case in map(json.loads, (SHARED / "cases/meaning.jsonl").read_text().splitlines()):
        if "German" in case["kind"]:
            print(case["abstract"], [it.concept for it in model.extract(case["abstract"]).concepts])
    sample = [it for code in LANGUAGES for it in entities(f"{code}_wikipedia_wikidata", "entities")[::25]]
    started = time.process_time()
    model.extract_many(sample)
    print(f"{len(sample) / (time.process_time() - started):.1f} entities a second on one core")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="A folder for the table and the model.")
    parser.add_argument("--model", type=Path, help="Score this model, and train none.")
    parser.add_argument("--without", choices=LANGUAGES, help="Leave this language's seed rows out.")
    parser.add_argument("--errors", action="store_true")
    parser.add_argument("--set", action="append", default=[], help="A setting for the training. Repeatable.")
    arguments = parser.parse_args()
    print(machine())
    if arguments.model:
        return score(arguments.model, arguments.errors)
    (out := arguments.out).mkdir(parents=True, exist_ok=True)
    table = write_graph(out / "entities.jsonl")
    if arguments.without:
        skipped = shutil.ignore_patterns(arguments.without)
        seed_corpus.FOLDER = shutil.copytree(seed_corpus.FOLDER, out / "seed", ignore=skipped, dirs_exist_ok=True)
        kpce_ray.train(table, out / "model", settings=[*arguments.set, "execution.executor=process"])
    else:
        measure("four graphs", "train", table, "--out", out / "model", *(f"--set={it}" for it in arguments.set))
    score(out / "model", arguments.errors)


if __name__ == "__main__":
    main()
