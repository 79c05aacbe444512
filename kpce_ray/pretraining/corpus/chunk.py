"""Processes one chunk of a corpus. This module avoids importing torch, so its workers do not load it."""

from collections import Counter

import numpy as np
from tokenizers import Tokenizer

from kpce_ray.config import Settings
from kpce_ray.execution.scan import ChunkRows
from kpce_ray.nn.tokenizer import PlainTokenizer
from kpce_ray.pretraining.corpus.folder import write_rows
from kpce_ray.pretraining.corpus.mentions import LinkedText, linked_texts
from kpce_ray.pretraining.corpus.packing import LinkedMention, Segment, cut, pack, token_spans
from kpce_ray.storage.files import Location
from kpce_ray.tables.dumps import titles
from kpce_ray.tables.dumps.chunks import Chunk
from kpce_ray.tables.dumps.tally import Tally
from kpce_ray.tables.fields import reject


def write_chunk(
    chunk: Chunk, known: titles.Titles, tokenizer_json: str, settings: Settings, folder: Location
) -> ChunkRows:
    """Link, tokenise and pack one chunk into a file of rows."""
    tokenizer, size = PlainTokenizer(Tokenizer.from_str(tokenizer_json)), settings.corpus.max_tokens
    segments, rejects, counts = [], [], Counter[str]()
    for linked in linked_texts(chunk, known, settings.corpus):
        found = to_segments(linked, tokenizer, size)
        segments += found
        rejects += linked.rejects
        counts.update(linked.counts, texts=int(bool(found)))
    rows, mentions = pack(segments, size), [mention for segment in segments for mention in segment.mentions]
    tally = Tally(records=Counter(mentions=len(mentions) + len(rejects)))
    tally.counts.update(
        counts,
        passed_over=chunk.count - len(chunk.rejects) - counts["texts"],
        segments=len(segments),
        rows=len(rows),
        tokens=sum(len(segment.ids) for segment in segments),
        mentions=len(mentions),
        identified=sum(mention.entity is not None for mention in mentions),
    )
    tally.files |= write_rows(folder, chunk.name, rows) if rows else {}
    return ChunkRows(tally=tally, left_out={"mentions": rejects}).counting(chunk)


def to_segments(linked: LinkedText, tokenizer: PlainTokenizer, size: int) -> list[Segment]:
    """Tokenise a text into segments of at most `size` tokens. A mention that fits in none joins `linked.rejects`."""
    encoding, prefix, suffix = tokenizer.encode(linked.text), tokenizer.prefix, tokenizer.suffix
    ids, offsets = encoding.ids, np.array(encoding.offsets, dtype=np.int64).reshape(-1, 2)
    room = size - len(prefix) - len(suffix)
    spans = token_spans(offsets, [(mention.start, mention.end) for mention in linked.mentions])
    mentions = [LinkedMention(*span, given.entity) for span, given in zip(spans, linked.mentions, strict=True)]
    runs = list(cut(linked.text, offsets, [it for it in mentions if it.end - it.start <= room], room))
    segments = [Segment(np.array([*prefix, *ids[start:end], *suffix], np.int32), []) for start, end in runs]
    homes = np.searchsorted([end for _, end in runs], [mention.start for mention in mentions], "right").tolist()
    for mention, given, home in zip(mentions, linked.mentions, homes, strict=True):
        if mention.start < mention.end and mention.end <= runs[home][1]:
            shift = len(prefix) - runs[home][0]
            segments[home].mentions.append(LinkedMention(mention.start + shift, mention.end + shift, mention.entity))
        else:
            fault = "has no token" if mention.start >= mention.end else "does not fit in a row (corpus.max_tokens)"
            linked.rejects.append(reject(linked.source, linked.line, f"a mention {fault}", repr(given._asdict())))
    return segments
