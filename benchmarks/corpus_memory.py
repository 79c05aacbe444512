"""Time and peak memory of `kpce corpus` and `kpce taxonomy` on one gzip file of sample records, repeated."""

import bz2
import gzip
import tempfile
from pathlib import Path

from common import SHARED, machine, measure

RAW = SHARED / "data" / "raw"
LABELS = SHARED / "data" / "wikidata" / "wikidata_labels.jsonl.gz"


def repeated(file: Path, head: bytes, records: bytes, times: int) -> float:
    """Write the file, and return its megabytes before compression."""
    file.write_bytes(gzip.compress(head) + gzip.compress(records, 6) * times)
    return len(records) * times / 1e6


def main() -> None:
    head, opening, pages = bz2.decompress(next(RAW.glob("mediawiki/enwiki*")).read_bytes()).partition(b"<page>")
    items = bz2.decompress((RAW / "wikidata_json" / "sample_wikidata_items.json.bz2").read_bytes()).strip(b"[]\n")
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        dump, corpus, taxonomy = (Path(scratch) / name for name in ("dump.gz", "corpus", "taxonomy"))
        for times in (2, 20):
            size = repeated(dump, head, opening + pages.replace(b"</mediawiki>", b""), times)
            measure(f"{size:,.0f} MB", "corpus", dump, "--titles", LABELS, "--out", corpus, "--overwrite")
        for times in (20, 200):
            size = repeated(dump, b"[\n", items + b"\n", times)
            measure(
                f"{size:,.0f} MB",
                "taxonomy",
                dump,
                "--labels",
                LABELS,
                "--corpus",
                corpus,
                "--out",
                taxonomy,
                "--overwrite",
            )


if __name__ == "__main__":
    main()
