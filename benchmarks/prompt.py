"""KPCE's prompt in the paper's own regime: labels from the graph alone, a plain decoder, and several seeds."""

import argparse
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from common import dataset, edges, entities, judged_scores, machine, strict_scores

import kpce_ray
from kpce_ray.config import TopicSettings
from kpce_ray.evaluation.bias import bias_rates
from kpce_ray.evaluation.judges import EdgeJudge
from kpce_ray.evaluation.runs import model_run
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.runtimes import OnnxRuntime
from kpce_ray.topics.topics import read_topics

REGIME = ["labels.seed=false", "labels.patterns=false", "types.enabled=false", "extractor.training_topics=graph"]
SOURCES = {"With the prompt": TopicSettings().source, "Without": "none"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    judged, unseen = entities("en-judged", "concepts"), entities("en_wikipedia_wikidata", "entities")[::10]
    unseen = [replace(it, abstract=it.abstract[:500]) for it in unseen]
    table = {name: [] for name in SOURCES}
    for seed in range(arguments.seeds):
        for name, source in SOURCES.items():
            settings = [*REGIME, f"topics.source={source}", f"train.seed={seed}", "execution.executor=process"]
            folder = arguments.out / f"{source}-{seed}"
            kpce_ray.train(dataset("en-train"), folder, settings=[*settings, *arguments.set])
            model = Extractor(folder, OnnxRuntime(folder, threads=1))
            topics = read_topics(arguments.out / f"{SOURCES['With the prompt']}-{seed}/topics.json")
            votes = judged_scores("en-judged", edges(model, judged, arguments.out / "edges.jsonl"))["EDGES"]
            bias = bias_rates(model_run(name, model, unseen), EdgeJudge(unseen, {}), topics)
            strict = strict_scores(model, arguments.out / "edges.jsonl")
            row = {key: strict[key] for key in ("precision", "f1")} | {key: votes[key] for key in ("new", "wrong")}
            table[name].append(row | {"bias rate": bias["biased"] / bias["entities"], "of": bias["entities"]})
            print(name, f"seed {seed}", table[name][-1], flush=True)
    print(machine())
    for name, rows in table.items():
        print(name, {key: round(fmean(row[key] for row in rows), 3) for key in rows[0]})


if __name__ == "__main__":
    main()
