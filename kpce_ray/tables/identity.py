"""The id of an entity that has none of its own. It follows from the text, so other rows can come and go."""

import hashlib
import re

TEXT_ID = r"text-[0-9a-f]{16}(-\d+)?"
"""The second and later rows with one text are numbered."""
ROW_ID = r"(?is).+\.(csv|tsv|tab|jsonl|ndjson|json|parquet|pq|txt)(\.\w+)?:\d+"
"""FILE:LINE, which outputs of formats 1 and 2 have in place of that."""
TEXT_ID_OF_DIGEST = "'text-' || lower(lpad(to_hex(digest), 16, '0'))"


def digest_of(name: str | None, abstract: str | None) -> int:
    """Of all that a model reads of an entity."""
    text = f"{len(name or '')}:{name or ''}{abstract or ''}"
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)


def text_id(digest: int) -> str:
    return f"text-{digest % 2**64:016x}"


def is_text_id(identifier: str) -> bool:
    return identifier.startswith("text-") and bool(re.fullmatch(TEXT_ID, identifier))


def is_row_id(identifier: str) -> bool:
    return bool(re.fullmatch(ROW_ID, identifier))
