"""Trains with default settings, and scores the model and the Hearst baseline on the judged entities."""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

from common import KPCE, SHARED, dataset, machine, rows, write_rows

from kpce_ray.data.labels import hearst_concepts


def scores(judged: str, edges: Path) -> dict[str, dict[str, float]]:
    command = [sys.executable, SHARED / "bin" / "score-concepts", dataset(judged), edges, "--json"]
    return json.loads(subprocess.check_output(command))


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
    ours = scores(judged, out / "edges")
    table = {
        "kpce-ray": ours["EDGES"],
        "our Hearst patterns": scores(judged, write_rows(out / "hearst.jsonl", baseline))["EDGES"],
        **{name: ours[name] for name in ("mrc-ce", "mrc-ce, outsider")},
    }
    print(f"\nTrained in {minutes:.1f} minutes on {machine()}")
    print(" " * 20, *(f"{column:>13}" for column in ours["EDGES"]))
    for name, row in table.items():
        print(f"{name:20}", *(f"{value:>13}" for value in row.values()))


if __name__ == "__main__":
    main()
