"""Times the endpoint, and completion through Ray Serve beside completion inside the actors."""

import argparse
import asyncio
import signal
import subprocess
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import aiohttp
import numpy as np
from common import KPCE, machine, rows, steady_rate, write_rows
from helpers import edges
from servers import descendants, free_ports

SHARD_ROWS = 250
WARM_SECONDS, LOAD_SECONDS = 3, 20


async def load(url: str, abstracts: list[str], clients: int, seconds: float) -> str:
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
    return f"{clients:2} clients: median {median:.0f} ms, p99 {p99:.0f} ms, {rate:.1f} a second, {refused} refused"


def time_endpoint(model: str, abstracts: list[str]) -> None:
    [port] = free_ports(1)
    with subprocess.Popen([*KPCE, "serve", "--model", model, "--port", str(port)], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            asyncio.run(load(f"http://127.0.0.1:{port}", abstracts, 1, WARM_SECONDS))
            for clients in (1, 64, 8, 64):  # The first 64 give the autoscaler its load.
                figures = asyncio.run(load(f"http://127.0.0.1:{port}", abstracts, clients, LOAD_SECONDS))
                print(f"{figures}; {len(descendants(process.pid, 'kpce:extractor'))} extractors", flush=True)
        finally:
            process.send_signal(signal.SIGINT)


def time_completion(model: str, abstracts: list[str], count: int, rounds: int) -> None:
    """The two paths take turns, so that a machine whose speed drifts treats them alike."""
    rates, found = {"actors": [], "serve": []}, []
    with tempfile.TemporaryDirectory() as scratch:
        table = [{"abstract": abstract} for abstract in islice(cycle(abstracts), count)]
        entities = write_rows(Path(scratch) / "entities.jsonl", table)
        for number, via in enumerate([*rates] * rounds):
            out, settings = (
                Path(scratch) / str(number),
                [f"--set=complete.via={via}", f"--set=input.shard_rows={SHARD_ROWS}"],
            )
            command = [*KPCE, "complete", entities, "--model", model, "--out", out, *settings]
            subprocess.run(command, check=True, capture_output=True)
            rates[via].append(steady_rate(out, SHARD_ROWS))
            found.append(edges(out))
            print(f"{via:6} {rates[via][-1]:.1f} entities a second", flush=True)
    assert all(each == found[0] for each in found)
    print(f"Serve reaches {sum(rates['serve']) / sum(rates['actors']):.1%} of the actors' rate, with the same edges")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--entities", type=int, default=6000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    abstracts = [row["abstract"] for row in rows("en-train")]
    print(machine())
    time_endpoint(arguments.model, abstracts)
    time_completion(arguments.model, abstracts, arguments.entities, arguments.rounds)


if __name__ == "__main__":
    main()
