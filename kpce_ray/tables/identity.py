"""Ids for entities that have none. An id is a hash of the text, so adding or removing other rows does not change it."""

import hashlib
import re

TEXT_ID = r"text-[0-9a-f]{16}(-\d+)?"
"""The pattern of an id made from text. The second and later rows with the same text get a numbered suffix."""
ROW_ID = r"(?is).+\.(csv|tsv|tab|jsonl|ndjson|json|parquet|pq|txt)(\.\w+)?:\d+"
"""The pattern of a FILE:LINE id, which outputs of formats 1 and 2 have in place of an id made from text."""
TEXT_ID_OF_DIGEST = "'text-' || lower(lpad(to_hex(digest), 16, '0'))"


def digest_of(name: str | None, abstract: str | None) -> int:
    """Return a 64-bit hash of the name and the abstract, which are all that a model reads of an entity."""
    text = f"{len(name or '')}:{name or ''}{abstract or ''}"
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)


def text_id(digest: int) -> str:
    return f"text-{digest % 2**64:016x}"


def is_text_id(identifier: str) -> bool:
    return identifier.startswith("text-") and bool(re.fullmatch(TEXT_ID, identifier))


def is_row_id(identifier: str) -> bool:
    return bool(re.fullmatch(ROW_ID, identifier))
