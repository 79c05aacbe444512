"""Builds FIGER-finer (section 4.1): FIGER without its commonest types."""

import json
from collections import Counter
from functools import partial

from kpce_ray.errors import KpceError
from kpce_ray.finetuning.benchmarks import files
from kpce_ray.finetuning.benchmarks.mentions import read_mentions
from kpce_ray.storage.files import Location


def build_finer(folder: Location, max_count: int, encoding: str) -> dict[str, bytes]:
    """Drop the types with more than `max_count` training mentions, and the mentions that are left with no type.

    Few test mentions remain, so dev mentions are moved to test until the two splits have the same size.
    """
    splits = files.read_splits(folder, partial(read_mentions, encoding=encoding))
    counts = Counter(label for mention in splits.train for label in set(mention.labels or ()))
    train, dev, test = (
        [
            {"sent": mention.text, "start": mention.span[0], "end": mention.span[1], "labels": labels}
            for mention in mentions
            if (labels := [label for label in mention.labels or () if 0 < counts[label] <= max_count])
        ]
        for mentions in (splits.train, splits.dev, splits.test)
    )
    dev, moved = files.sample(dev, len(dev)), max((len(dev) - len(test)) // 2, 0)
    built = dict(zip(files.ROLES, (train, dev[moved:], test + dev[:moved]), strict=True))
    if empty := next((role for role, rows in built.items() if not rows), None):
        raise KpceError(f"No {empty} mention has a type with at most {max_count:,} training mentions.")
    return {f"{role}.json": json.dumps(rows, ensure_ascii=False).encode() for role, rows in built.items()}
