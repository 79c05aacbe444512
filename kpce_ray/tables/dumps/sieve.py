"""Passes over the lines of N-Triples that a command has no use for, without parsing them one by one."""

import io
import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.tables.lines import MAX_RECORD_CHARS, Line, read_lines

_ADDRESS = r"<[^<>\\\s]*>"
_LITERAL = (
    rf'"([^"\\\r\n]|\\[tbnrf"\'\\]|\\u[[:xdigit:]]{{4}}|\\U000[[:xdigit:]]{{5}})*"(@[a-z][a-zA-Z0-9-]*|\^\^{_ADDRESS})?'
)
_SOUND_LINE = rf"^{_ADDRESS} {_ADDRESS} ({_ADDRESS}|{_LITERAL}) \.\r?\n$"
_ITEM_TEXT = (
    r"^<http://www\.wikidata\.org/entity/Q\d+> "
    r'<[^>]*(rdf-schema#label|core#prefLabel|core#altLabel|schema\.org/description)> "'
)


@dataclass(frozen=True)
class TripleFilter:
    """Chooses the triples to parse: those of `predicates`, but the names of Wikidata's items only in `languages`."""

    predicates: Collection[str]
    languages: Collection[str]

    def lines(self, content: bytes) -> tuple[list[Line], int]:
        """Return the lines to parse, and how many others there are. A line that may be faulty is always parsed."""
        ends = np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n")) + 1
        edges = np.concatenate([[0], ends, [] if content.endswith(b"\n") else [len(content)]]).astype(np.int64)
        lines = pa.LargeStringArray.from_buffers(len(edges) - 1, pa.py_buffer(edges), pa.py_buffer(content))
        endings = pc.binary_slice(lines.view(pa.large_binary()), -40)

        def matching(texts: pa.Array, pattern: str) -> np.ndarray:
            return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)

        is_wanted = matching(lines, rf"^<[^>]*> <({_any(self.predicates)})>")
        is_foreign = matching(lines, _ITEM_TEXT) & ~matching(
            endings, rf'"(?i:@({_any(self.languages)})(-[a-z0-9-]*)?|\^\^.*)? \.\r?\n$'
        )
        is_kept = (is_wanted & ~is_foreign) | ~matching(lines, _SOUND_LINE) | (np.diff(edges) > MAX_RECORD_CHARS)
        kept = np.flatnonzero(is_kept)
        found = [
            Line(row + 1, text)
            for row, line in zip(kept.tolist(), lines.view(pa.large_binary()).take(kept).to_pylist(), strict=True)
            for text in _decoded(line)
        ]
        return found, len(lines) - len(kept)


def _decoded(line: bytes) -> list[str]:
    if b"\r" in line[:-2]:
        return [it.text for it in read_lines(io.BytesIO(line), "utf-8")]
    return [line.decode(errors="surrogateescape")]


def _any(words: Collection[str]) -> str:
    return "|".join(map(re.escape, sorted(words)))
