"""Time and peak memory of `kpce corpus` and `kpce taxonomy` on one gzip file of sample records, repeated."""

import bz2
import gzip
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
from common import KPCE, SHARED, machine, memory

RAW = SHARED / "data" / "raw"
LABELS = SHARED / "data" / "wikidata" / "wikidata_labels.jsonl.gz"


def repeated(file: Path, head: bytes, records: bytes, times: int) -> float:
    """Write the file, and return its megabytes before compression."""
    file.write_bytes(gzip.compress(head) + gzip.compress(records, 6) * times)
    return len(records) * times / 1e6


def measure(megabytes: float, command: str, *arguments: object) -> None:
    started, peak = time.monotonic(), 0
    process = psutil.Popen([*KPCE, command, *map(str, arguments), "--overwrite"], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, memory(process)[0])
        time.sleep(2)
    assert process.returncode == 0
    print(f"{command:9}{megabytes:7,.0f} MB {time.monotonic() - started:5.0f} s {peak / 2**30:5.2f} GiB", flush=True)


def main() -> None:
    head, opening, pages = bz2.decompress(next(RAW.glob("mediawiki/enwiki*")).read_bytes()).partition(b"<page>")
    items = bz2.decompress((RAW / "wikidata_json" / "sample_wikidata_items.json.bz2").read_bytes()).strip(b"[]\n")
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        dump, corpus, taxonomy = (Path(scratch) / name for name in ("dump.gz", "corpus", "taxonomy"))
        for times in (2, 20):
            size = repeated(dump, head, opening + pages.replace(b"</mediawiki>", b""), times)
            measure(size, "corpus", dump, "--titles", LABELS, "--out", corpus)
        for times in (20, 200):
            size = repeated(dump, b"[\n", items + b"\n", times)
            measure(size, "taxonomy", dump, "--labels", LABELS, "--corpus", corpus, "--out", taxonomy)


if __name__ == "__main__":
    main()
