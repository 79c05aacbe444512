"""Times the endpoint beside the batch job on the same cores and text, and completion through Ray Serve."""

import argparse
import asyncio
import random
import signal
import subprocess
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import aiohttp
import numpy as np
from common import KPCE, cores, machine, rows, steady_rate, write_rows
from helpers import edges
from servers import descendants, free_ports

WARM_SECONDS = 3


async def load(url: str, abstracts: list[str], clients: int, seconds: float) -> tuple[float, str]:
    """Each client sends one entity, waits for the answer, and sends the next."""
    texts, waits, refused, started = cycle(abstracts), [], 0, time.monotonic()

    async def client() -> None:
        nonlocal refused
        while (sent := time.monotonic()) < started + seconds:
            async with session.post("/v1/concepts", json={"entities": [{"abstract": next(texts)}]}) as response:
                await response.read()
                if response.status == 200:
                    waits.append(time.monotonic() - sent)
                else:
                    refused += 1

    async with aiohttp.ClientSession(url) as session:
        await asyncio.gather(*(client() for _ in range(clients)))
    (median, p99), rate = 1000 * np.percentile(waits, [50, 99]), len(waits) / (time.monotonic() - started)
    return (
        rate,
        f"{clients:2} clients: median {median:.0f} ms, p99 {p99:.0f} ms, {rate:.1f} a second, {refused} refused",
    )


def time_endpoint(model: str, abstracts: list[str], loads: list[tuple[int, int]], batch_rate: float) -> None:
    """`loads` has the number of clients and the seconds of each measurement."""
    [port] = free_ports(1)
    with subprocess.Popen([*KPCE, "serve", "--model", model, "--port", str(port)], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            asyncio.run(load(url := f"http://127.0.0.1:{port}", abstracts, 16, WARM_SECONDS))
            for clients, seconds in loads:
                rate, figures = asyncio.run(load(url, abstracts, clients, seconds))
                extractors = len(descendants(process.pid, "kpce:extractor"))
                print(f"{figures}; {rate / batch_rate:.2f} of the batch rate; {extractors} extractors", flush=True)
        finally:
            process.send_signal(signal.SIGINT)


def time_completion(model: str, abstracts: list[str], count: int, shard_rows: int, paths: list[str]) -> float:
    """Return the actors' rate. The paths take turns, so that a machine whose speed drifts treats them alike."""
    rates, found = {"actors": [], "serve": []}, []
    with tempfile.TemporaryDirectory() as scratch:
        table = [{"abstract": abstract} for abstract in islice(cycle(abstracts), count)]
        entities = write_rows(Path(scratch) / "entities.jsonl", table)
        for number, via in enumerate(paths):
            out = Path(scratch) / str(number)
            settings = f"complete.via={via}", f"input.shard_rows={shard_rows}", "execution.executor=ray"
            command = [*KPCE, "complete", entities, "--model", model, "--out", out, *(f"--set={it}" for it in settings)]
            subprocess.run(command, check=True, capture_output=True)
            rates[via].append(steady_rate(out, shard_rows))
            found.append(edges(out))
            print(f"{via:6} {rates[via][-1]:.1f} entities a second", flush=True)
    assert all(each == found[0] for each in found)
    if rates["serve"]:
        print(
            f"Serve reaches {sum(rates['serve']) / sum(rates['actors']):.1%} of the actors' rate, with the same edges"
        )
    return float(np.mean(rates["actors"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--entities", type=int, default=6000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="Time only a short batch job, and 1 and 16 clients.")
    arguments = parser.parse_args()
    model, abstracts = arguments.model, [row["abstract"] for row in rows("en-train")]
    random.Random(0).shuffle(abstracts)  # So that a short measurement has the same kind of text as a long one.
    print(machine())
    if arguments.quick:
        rate = time_completion(model, abstracts, 600 * cores(), 100, ["actors"])
    else:
        rate = time_completion(model, abstracts, arguments.entities, 250, ["actors", "serve"] * arguments.rounds)
    # In the long run, the first 64 clients give the autoscaler its load.
    loads = [(1, 5), (16, 12)] if arguments.quick else [(clients, 20) for clients in (1, 64, 16, 64)]
    time_endpoint(model, abstracts, loads, rate)


if __name__ == "__main__":
    main()
