"""Times `kpce complete` beside the reference loop, on the same cores and the same abstracts."""

import argparse
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import psutil
from common import KPCE, cores, machine, memory, rows, steady_rate, write_rows

from kpce_ray.config import InputSettings

REFERENCE_ENTITIES = 40
REFERENCE_TOKENS = 291


def reference_loop(abstracts: list[str], threads: int) -> float:
    """Entities a second of BERT-base in fp32, one at a time, padded as the KPCE authors' code pads."""
    import torch
    from transformers import AutoModel, AutoTokenizer, logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    torch.set_num_threads(threads)
    name = "google-bert/bert-base-uncased"
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name).eval()
    options = {"padding": "max_length", "truncation": True, "max_length": REFERENCE_TOKENS, "return_tensors": "pt"}
    inputs = [tokenizer(abstract, **options) for abstract in abstracts]
    with torch.inference_mode():
        model(**inputs[0])
        started = time.monotonic()
        for row in inputs:
            model(**row)
    return len(inputs) / (time.monotonic() - started)


def reference_rate(abstracts: list[str]) -> float:
    """The better of one loop on all cores and one loop on each."""
    with ProcessPoolExecutor(cores()) as pool:
        together = pool.submit(reference_loop, abstracts, cores()).result()
    with ProcessPoolExecutor(cores()) as pool:
        return max(together, sum(pool.map(reference_loop, [abstracts] * cores(), [1] * cores())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--entities", type=int, default=16_000)
    arguments = parser.parse_args()
    abstracts = [row["abstract"] for row in rows("en-train")]
    reference = reference_rate(abstracts[:REFERENCE_ENTITIES])

    with tempfile.TemporaryDirectory() as scratch:
        table = [{"abstract": abstract} for abstract in islice(cycle(abstracts), arguments.entities)]
        entities, out = write_rows(Path(scratch) / "entities.jsonl", table), Path(scratch) / "out"
        started, samples = time.monotonic(), []
        command = [*KPCE, "complete", entities, "--model", arguments.model, "--out", out]
        with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                samples.append(memory(process))
                time.sleep(1)
        seconds = time.monotonic() - started
        if process.returncode:
            sys.exit("kpce complete failed.")
        rate = steady_rate(out, InputSettings().shard_rows)

    proportional, resident = (max(sizes) / 2**30 for sizes in zip(*samples, strict=True))
    print(f"\n{arguments.entities:,} entities on {machine()}")
    print(f"Reference loop        {reference:7.2f} entities/s")
    for name, value in {"Steady state": rate, "With start-up": arguments.entities / seconds}.items():
        print(f"{name:21} {value:7.2f} entities/s  {value / reference:.1f} times the reference loop")
    print(f"Peak memory           {proportional:7.2f} GiB in all ({resident:.2f} with shared pages counted repeatedly)")


if __name__ == "__main__":
    main()
