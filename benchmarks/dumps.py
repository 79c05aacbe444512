"""`kpce import` beside release 0.4.0: its rate on one large file, or the holes that it leaves in real leads.

The large files are real samples, repeated. The release is taken from this repository's history, and needs
mwparserfromhell.
"""

import argparse
import bz2
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.parquet as pq
from common import SHARED, machine

RELEASE, ROOT, RAW = "4173648", Path(__file__).resolve().parents[1], SHARED / "data" / "raw"
WIKIPEDIA = RAW / "mediawiki" / "enwiki-latest-pages-articles1.xml-p000000010p000030302-shortened.bz2"
PROJECTED_CORES, LONGER = 64, 4
# Signs that words are missing: a space or a preposition before punctuation, an empty or ragged bracket, two function
# words in a row, two years run together, a measure's words with no measure, and a start in lower case or with a comma.
HOLE = re.compile(
    r"\w [.,;](?!\w|\.)|\b(of|at|about|an|the|covers|covering)[,.](\s|$)|[a-z]{5}\.,\s"
    r"|\(\s*[),;]|[,;:]\s*\)|\b(an|the|(is|was) a) (and|is|was|of|in|for)\b|\b(1\d|20)\d\d(1\d|20)\d\d\b"
    r"|\b([Aa]bout|measures|than|of) (north|south|east|west|long|from|and)\b(?!-)|\(years ago|\A(is|was) |(\A|\n)[,.]"
)


class Sample(NamedTuple):
    """`times` repeats of `body` are compared. The whole dump's size is assumed, and `units` are what the sample has."""

    file: str
    head: bytes
    body: bytes
    times: int
    units: int = 0
    whole: tuple[str, float, float] | None = None

    def write(self, file: Path, times: int) -> Path:
        pack = bz2.compress if file.suffix == ".bz2" else bytes
        file.write_bytes(pack(self.head) + pack(self.body) * times)
        return file


def samples() -> dict[str, Sample]:
    head, opening, pages = bz2.decompress(WIKIPEDIA.read_bytes()).replace(b"</mediawiki>", b"").partition(b"<page>")
    items = bz2.decompress((RAW / "wikidata_json" / "sample_wikidata_items.json.bz2").read_bytes()).strip(b"[]\n")
    triples = (RAW / "wikidata_nt" / "FilterTrimmed.nt").read_bytes() * 10
    articles = pages.count(b"</page>") - pages.count(b"<redirect ")
    return {
        "Wikipedia, bz2": Sample("wiki.xml.bz2", head, opening + pages, 20, articles, ("articles", 110e9, 7e6)),
        "Wikidata JSON, bz2": Sample("all.json.bz2", b"[\n", items + b"\n", 25, 100, ("items", 1.7e12, 120e6)),
        "Truthy N-Triples, bz2": Sample("truthy.nt.bz2", b"", triples, 15),
        "Truthy N-Triples, plain": Sample("truthy.nt", b"", triples, 15),
    }


def timed(files: list[str]) -> None:
    """Import each file in one Ray session, with whichever kpce_ray is on the path, and print the seconds."""
    import kpce_ray
    from kpce_ray.cluster.session import ray_session
    from kpce_ray.config import load_settings

    settings, found, is_release = load_settings(None, []), [], not hasattr(kpce_ray, "import_dumps")
    with ray_session() if is_release else ray_session(settings):
        for file in map(Path, files):
            out, events, started = Path(tempfile.mkdtemp(dir=file.parent)) / "out", [], time.monotonic()

            def note(stage: str, done: int, _total: int | None, events: list[tuple[float, int]] = events) -> None:
                events += [(time.monotonic(), done)] if stage == "Reading records" else []

            if is_release:
                from kpce_ray.cluster.importing import import_dumps  # Where that release has it.

                import_dumps([file], out, None, settings, on_progress=note)
            else:
                kpce_ray.import_dumps(file, out, on_progress=note)
            # Ray starts workers during the first parts, so the pace is taken from the last three quarters.
            (first, passed), (last, total) = events[len(events) // 4], events[-1]
            reading = (last - first) * total / max(total - passed, 1)
            found.append({"whole": time.monotonic() - started, "reading": reading, "out": str(out)})
    print(json.dumps(found))


def run(tree: Path, cores: int, files: Iterable[Path]) -> list[dict[str, Any]]:
    """Run `timed` with so many cores for everything: the workers, the driver and Ray itself."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    finished = subprocess.run(
        [sys.executable, __file__, "timed", *map(str, files)],
        env=os.environ | {"PYTHONPATH": str(tree), "RAY_OVERRIDE_RESOURCES": json.dumps({"CPU": cores})},
        capture_output=True,
        text=True,
        cwd=tree,  # Ray puts this folder first on its workers' path.
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    )
    if finished.returncode:
        sys.exit(finished.stderr)
    return json.loads(finished.stdout.splitlines()[-1])


def speed(release: Path, folder: Path, scale: float) -> None:
    kinds = {name: it._replace(times=max(round(it.times * scale), 1)) for name, it in samples().items()}
    warming = [it.write(folder / f"warm-{it.file}", 2) for it in [*kinds.values()][::3]]
    short = [it.write(folder / it.file, it.times) for it in kinds.values()]
    long = [it.write(folder / f"long-{it.file}", LONGER * it.times) for it in [*kinds.values()][:3]]
    old, two, one = (
        run(tree, cores, warming + files)[len(warming) :]
        for tree, cores, files in [(release, 2, short), (ROOT, 2, short + long), (ROOT, 1, long)]
    )
    print("\nThe whole import on 2 cores, without start-up, in uncompressed MB a second")
    for (name, it), theirs, ours in zip(kinds.items(), old, two, strict=False):
        size, ratio = len(it.body) * it.times / 1e6, theirs["whole"] / ours["whole"]
        print(
            f"{name:24}{size:6,.0f} MB  0.4.0 {size / theirs['whole']:5.1f}  "
            f"now {size / ours['whole']:6.1f}  {ratio:.1f}x"
        )
    print("\nReading one file, with one worker on one core and with two on two")
    projections = []
    for (name, it), alone, pair in zip(kinds.items(), one, two[len(short) :], strict=False):
        size, (slow, fast) = len(it.body) * LONGER * it.times, (alone["reading"], pair["reading"])
        print(
            f"{name:24}{size / 1e6:6,.0f} MB  one {size / slow / 1e6:6.1f}  two {size / fast / 1e6:6.1f}  "
            f"{slow / fast:.2f}x  ({alone['whole'] / pair['whole']:.2f}x for the whole import)"
        )
        if it.whole:
            (units, whole_size, count), minutes = it.whole, 2 * fast / PROJECTED_CORES / 60
            projections.append(
                f"{name:24}{minutes * whole_size / size:5.1f} min by its {whole_size / 1e9:,.0f} GB, and at most "
                f"{minutes * count / (it.units * LONGER * it.times):.1f} min by its {count / 1e6:.0f} million {units}"
            )
    print(f"\nProjection, not measured: reading a whole dump of an assumed size on {PROJECTED_CORES} such cores")
    print(*projections, "The samples' articles and items are far larger than the average.", sep="\n")
    print("The join comes on top. `joining.py` times it.")


def first_hole(lead: str, source: str) -> re.Match[str] | None:
    """A sign does not count if the page's author typed it so."""
    signs = HOLE.finditer(lead)
    return next((it for it in signs if not it.start() or lead[max(it.start() - 7, 0) : it.end()] not in source), None)


def holes(release: Path) -> None:
    source = bz2.decompress(WIKIPEDIA.read_bytes()).decode()
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch) / WIKIPEDIA.name).symlink_to(WIKIPEDIA)
        for name, tree in {"0.4.0": release, "now": ROOT}.items():
            rows = pq.read_table(Path(run(tree, 2, [file])[0]["out"]) / "part-00000.parquet").to_pylist()
            found = {row["name"]: hole for row in rows if (hole := first_hole(row["abstract"], source))}
            print(f"{name}: {len(found)} of {len(rows)} leads have a hole, or {len(found) / len(rows):.1%}")
            for title, hole in found.items():
                print(f"    {title}: {hole.string[max(hole.start() - 30, 0) : hole.end() + 20]!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["speed", "holes", "timed"], nargs="?", default="speed")
    parser.add_argument("files", nargs="*", help="For `timed`, which the other parts call.")
    parser.add_argument("--scale", type=float, default=1, help="Multiplies the sizes of the files.")
    arguments = parser.parse_args()
    if arguments.part == "timed":
        return timed(arguments.files)
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE, "kpce_ray"])
        subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
        return (
            holes(Path(scratch)) if arguments.part == "holes" else speed(Path(scratch), Path(scratch), arguments.scale)
        )


if __name__ == "__main__":
    main()
