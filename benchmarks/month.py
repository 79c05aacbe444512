"""Time and peak memory of the commands around extraction, on distinct entities made from real abstracts."""

import argparse
import gzip
import json
import tempfile
from itertools import cycle, islice
from pathlib import Path

from common import machine, measure, rows, write_rows

ONTOLOGY, TYPE = "http://dbpedia.org/ontology/", "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>"
REFRESHED = 100_000


def entities(count: int) -> list[dict[str, str]]:
    real = islice(cycle(rows("en_wikipedia_unlabelled", "entities")), count)
    return [{"id": str(n), "name": it["name"], "abstract": f"{it['abstract']} ({n})"} for n, it in enumerate(real)]


def importing(folder: Path) -> None:
    """DBpedia's form: one gzip file of abstracts, and one of types in the opposite order."""
    for count in (60_000, 600_000):
        table, files = entities(count), [folder / f"{count}-{name}.nt.gz" for name in ("abstracts", "types")]
        subjects = [f"<http://dbpedia.org/resource/E{row['id']}>" for row in table]
        with gzip.open(files[0], "wt", 1) as abstracts, gzip.open(files[1], "wt", 1) as types:
            for number, row in enumerate(table):
                text = json.dumps(row["abstract"], ensure_ascii=False)
                abstracts.write(f"{subjects[number]} <{ONTOLOGY}abstract> {text}@en .\n")
                types.write(f"{subjects[-1 - number]} {TYPE} <{ONTOLOGY}Class{number % 500}> .\n")
        measure(f"{count:,} entities", "import", *files, "--out", folder / str(count))


def refreshing(folder: Path, model: str) -> None:
    table, old, new = entities(REFRESHED), folder / "old", folder / "new"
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
    parser.add_argument("part", choices=["import", "refresh"])
    parser.add_argument("--model", help="For the refresh.")
    arguments = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        importing(Path(scratch)) if arguments.part == "import" else refreshing(Path(scratch), arguments.model)


if __name__ == "__main__":
    main()
