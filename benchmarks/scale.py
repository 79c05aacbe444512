"""Completes 600,000 and then 6,000,000 distinct rows from one gzip file on S3 to S3, and compares their memory."""

import argparse
import gzip
import io
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
from common import KPCE, machine, memory, write_rows
from helpers import read_manifest
from servers import S3Server

from kpce_ray.nn.encoders import ENGLISH
from kpce_ray.storage.files import copy, list_files

SYLLABLES = "ba de fi go ku la me ni po ru sa te vi wo zu an".split()
MODIFIERS = "small coastal Polish wooden famous Canadian modern".split()
HEADS = "village painter river bridge novelist company lighthouse festival drummer museum saw".split()
BAD_EVERY = 100_000


def row(number: int) -> dict[str, str]:
    """A model-written template. The name spells the number, so no two abstracts are equal."""
    name = "".join(SYLLABLES[int(digit, 16)] for digit in f"{number:x}").title()
    abstract = f"{name} is a {MODIFIERS[number % len(MODIFIERS)]} {HEADS[number % len(HEADS)]}."
    return {"id": str(number), "name": name, "abstract": abstract}


def train_tiny(scratch: Path, model: str) -> None:
    """Train a 1-layer, 48-wide BERT from nothing, with the real command."""
    from transformers import AutoConfig, AutoModel, AutoTokenizer, set_seed

    set_seed(0)
    config = AutoConfig.from_pretrained(ENGLISH.name, hidden_size=48, intermediate_size=96, num_hidden_layers=1)
    AutoModel.from_config(config).save_pretrained(scratch / "encoder")
    AutoTokenizer.from_pretrained(ENGLISH.name).save_pretrained(scratch / "encoder")
    sample = write_rows(scratch / "sample.jsonl", [row(number * 2999) for number in range(2000)])
    settings = [f"extractor.encoder={scratch / 'encoder'}", "extractor.freeze_embeddings=false", "classifier.epochs=1"]
    settings += ["extractor.learning_rate=3e-3", "classifier.width=16", "classifier.min_steps=0", "labels.seed=false"]
    settings += ["teacher.enabled=false"]
    subprocess.run([*KPCE, "train", sample, "--out", model, *(f"--set={each}" for each in settings)], check=True)


def check(out, rows: int) -> int:
    """Read back every file that a glob finds, and return the number of edges."""
    seen, found = np.zeros(rows, dtype=np.int64), dict.fromkeys(["edges", "entities", "rejects"], 0)
    for name in found:
        for file in list_files(out / name):
            table = pq.ParquetFile(io.BytesIO((out / name / file).read_bytes())).read()
            found[name] += len(table)
            if name == "entities":
                np.add.at(seen, table["entity_id"].cast("int64").to_numpy(), 1)
            elif name == "edges":
                spans = [
                    *zip(*table.select(["entity_id", "concept", "start", "end"]).to_pydict().values(), strict=True)
                ]
                assert len(set(spans)) == len(spans)
                assert all(row(int(n))["abstract"][start:end] == concept for n, concept, start, end in spans)
    counts = read_manifest(out)["counts"]
    assert (seen == 1).all()
    assert found == {name: counts[name] for name in found}
    assert found["rejects"] == rows // BAD_EVERY
    return found["edges"]


def measure(scratch: Path, folder, model: str, rows: int) -> int:
    """Run `kpce complete`, print its figures, and return its peak memory."""
    with gzip.open(scratch / "in.gz", "wt", compresslevel=1) as file:
        for number in range(rows):
            file.write(json.dumps(row(number)) + ("\n{broken\n" if (number + 1) % BAD_EVERY == 0 else "\n"))
    entities, out = folder / f"{rows}.jsonl.gz", folder / str(rows)
    copy(scratch / "in.gz", entities)
    started, peak = time.monotonic(), 0
    with psutil.Popen([*KPCE, "complete", str(entities), "--model", model, "--out", str(out)]) as process:
        while process.poll() is None:
            peak = max(peak, memory(process)[0])
            time.sleep(3)
    seconds = time.monotonic() - started
    if process.returncode:
        sys.exit("kpce complete failed.")
    edges = check(out, rows)
    print(f"{rows:,} rows, each once; {edges:,} edges; {seconds / 60:.1f} minutes; peak {peak / 2**30:.3f} GiB")
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=6_000_000)
    parser.add_argument("--model", help="In place of the tiny model that is otherwise trained.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, S3Server(Path(scratch)) as server, server.exported():
        folder = server.new_folder()
        model = arguments.model or f"{folder}/model"
        if not arguments.model:
            train_tiny(Path(scratch), model)
        small, large = (measure(Path(scratch), folder, model, rows) for rows in (arguments.rows // 10, arguments.rows))
    print(f"Ten times the rows took {large / small - 1:.1%} more memory, on {machine()}")


if __name__ == "__main__":
    main()
