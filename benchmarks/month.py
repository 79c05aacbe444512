"""Time and peak memory of the commands around extraction, on distinct entities made from real abstracts."""

import argparse
import gzip
import json
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from common import machine, measure, rows, write_rows

ONTOLOGY, TYPE = "http://dbpedia.org/ontology/", "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>"
RESOURCE = "http://dbpedia.org/resource/E"
REFRESHED, CLASSES = 100_000, 500


def entities(count: int) -> Iterator[dict[str, str]]:
    real = islice(cycle(rows("en_wikipedia_unlabelled", "entities")), count)
    return ({"id": str(n), "name": it["name"], "abstract": f"{it['abstract']} ({n})"} for n, it in enumerate(real))


def write_dbpedia(folder: Path, count: int, suffix: str) -> list[Path]:
    """DBpedia's form: one file of abstracts, and one of types in the opposite order."""
    files = [folder / f"{count}-{name}{suffix}" for name in ("abstracts", "types")]
    opened = partial(gzip.open, compresslevel=1) if suffix.endswith(".gz") else open
    with opened(files[0], "wt") as abstracts, opened(files[1], "wt") as types:
        for number, row in enumerate(entities(count)):
            text = json.dumps(row["abstract"], ensure_ascii=False)
            abstracts.write(f"<{RESOURCE}{number}> <{ONTOLOGY}abstract> {text}@en .\n")
            types.write(f"<{RESOURCE}{count - 1 - number}> {TYPE} <{ONTOLOGY}Class{number % CLASSES}> .\n")
    return files


def importing(folder: Path) -> None:
    for count in (60_000, 600_000):
        measure(f"{count:,} entities", "import", *write_dbpedia(folder, count, ".nt.gz"), "--out", folder / str(count))


def at_scale(folder: Path, count: int) -> None:
    """Import, link and export. In place of a model's edges, each entity has one that names a class and one other."""
    label, files = f"{count:,} entities", write_dbpedia(folder, count, ".nt")
    measure(label, "import", *files, "--out", folder / "import")
    for file in files:
        file.unlink()
    with (folder / "edges.csv").open("w") as edges:
        edges.write("entity_id,concept,score\n")
        for n in range(count):
            edges.write(f"{RESOURCE}{n},class{n * 7 % CLASSES},0.9\n{RESOURCE}{n},kind {n % 50_000},0.8\n")
    label = f"{2 * count:,} edges"
    measure(label, "link", folder / "edges.csv", "--classes", folder / "import", "--out", folder / "linked")
    measure(label, "export", folder / "linked", "--format", "ntriples", "--out", folder / "edges.nt")


def refreshing(folder: Path, model: str) -> None:
    table, old, new = [*entities(REFRESHED)], folder / "old", folder / "new"
    whole = measure("all", "complete", write_rows(folder / "a.jsonl", table), "--model", model, "--out", old)
    for row, other in zip(table[::100], table[50::100], strict=True):
        row["abstract"] = f"{other['abstract']} (changed)"
    changed = write_rows(folder / "b.jsonl", table)
    part = measure("1% changed", "complete", changed, "--model", model, "--out", new, "--previous", old)
    print(
        f"The refresh took {part / whole:.1%} of the time:", json.loads((new / "manifest.json").read_text())["counts"]
    )
    classes = [{"id": it["id"], "label": it["label"]} for it in rows("wikidata_labels", "wikidata")]
    measure("", "review", new, "--sheet", folder / "sheet.csv")
    measure(f"{len(classes):,} classes", "link", new, "--classes", write_rows(folder / "classes.jsonl", classes))
    measure("N-Triples", "export", new, "--format", "ntriples", "--out", folder / "edges.nt")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["import", "refresh", "scale"])
    parser.add_argument("--entities", type=int, default=6_000_000, help="For `scale`.")
    parser.add_argument("--model", help="For the refresh.")
    arguments = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        folder, count = Path(scratch), arguments.entities
        {
            "import": lambda: importing(folder),
            "refresh": lambda: refreshing(folder, arguments.model),
            "scale": lambda: at_scale(folder, count),
        }[arguments.part]()


if __name__ == "__main__":
    main()
