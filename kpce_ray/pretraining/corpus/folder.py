"""A corpus folder: packed rows of tokens in Parquet, and the order in which training streams them."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kpce_ray.errors import KpceError
from kpce_ray.nn.encoder_names import StoredEncoder
from kpce_ray.pretraining.corpus.packing import LinkedMention, Segment
from kpce_ray.storage.files import Location, fingerprint, in_parallel, write_bytes
from kpce_ray.storage.manifests import Stored
from kpce_ray.storage.results import ResultFolder
from kpce_ray.tables.dumps.tally import FileEntry, TallyManifest
from kpce_ray.tables.parquet import parquet_bytes

PackedRow: TypeAlias = list[Segment]

TOKENIZER = "tokenizer.json"
_MENTION = pa.struct([("start", pa.int32()), ("end", pa.int32()), ("entity", pa.string())])
_SEGMENT = pa.struct([("ids", pa.list_(pa.int32())), ("mentions", pa.list_(_MENTION))])
_SCHEMA = pa.schema([("segments", pa.list_(_SEGMENT))])
_FILES_MIXED = 32


@dataclass(frozen=True, kw_only=True)
class CorpusManifest(TallyManifest):
    """The contents of `corpus.json`. `encoder` has the `name` and `layers` of the encoder whose tokenizer was used."""

    encoder: StoredEncoder
    max_tokens: int
    wiki: str
    language: str


class CorpusFolder(ResultFolder[CorpusManifest]):
    manifest, manifest_type, kind, command, version = "corpus.json", CorpusManifest, "a corpus", "corpus", 1
    owned = r"(rows|rejects)/part-\w+-\d+-\d+(-mentions)?\.parquet|tokenizer\.json"


def write_rows(folder: Location, part: str, rows: Sequence[PackedRow]) -> dict[str, FileEntry]:
    """Write one file, and return its entry in the manifest."""
    content = parquet_bytes(pa.table([pa.array(rows, _SCHEMA[0].type)], schema=_SCHEMA))
    write_bytes(folder / (file := f"rows/part-{part}.parquet"), content)
    return {file: {"rows": len(rows), "sha256": hashlib.sha256(content).hexdigest()}}


@dataclass(frozen=True)
class CorpusFile:
    """One file of a corpus."""

    file: Location
    rows: int
    sha256: str

    def read(self) -> pa.Array:
        try:
            content = self.file.read_bytes()
        except FileNotFoundError:
            raise KpceError(f"{self.file} is missing. On a cluster, use s3:// or a shared file system.") from None
        if hashlib.sha256(content).hexdigest() != self.sha256:
            raise KpceError(f"{self.file} is damaged, or the corpus was replaced while it was in use.")
        return pq.ParquetFile(pa.BufferReader(content)).read()["segments"].combine_chunks()

    def count_mentions(self) -> pa.Table:
        counts = self.read().flatten().field("mentions").flatten().field("entity").drop_null().value_counts()
        return pa.table({"entity": counts.field("values").cast(pa.large_string()), "mentions": counts.field("counts")})

    def segments_with(self, entities: frozenset[str]) -> list[Segment]:
        """Return the segments that mention any of `entities`, keeping only the mentions of those entities."""
        segments = self.read().flatten()
        mentions = segments.field("mentions")
        wanted = pc.is_in(mentions.flatten().field("entity"), pa.array(entities, pa.string()))
        found = map(to_segment, segments.take(pc.list_parent_indices(mentions).filter(wanted).unique()))
        return [Segment(ids.copy(), [it for it in mentions if it.entity in entities]) for ids, mentions in found]


def to_segment(scalar: pa.Scalar) -> Segment:
    return Segment(
        scalar["ids"].values.to_numpy(), [LinkedMention(**mention) for mention in scalar["mentions"].as_py()]
    )


class Corpus(Stored[CorpusManifest]):
    """A finished corpus."""

    @classmethod
    def open(cls, folder: Location) -> "Corpus":
        return cls(folder, CorpusFolder.read(folder))

    @property
    def parts(self) -> list[CorpusFile]:
        files = self.manifest.files.items()
        return [CorpusFile(self.folder / name, **entry) for name, entry in files if name.startswith("rows/")]

    @property
    def fingerprint(self) -> str:
        return fingerprint([part.sha256 for part in self.parts])

    @property
    def text_fingerprint(self) -> str:
        """A fingerprint of the text and its mentions, which does not depend on the tokenizer."""
        found = self.manifest.fingerprints
        return fingerprint([found[key] for key in ("input", "linking", "algorithm") if key in found])

    @property
    def counts(self) -> dict[str, int]:
        return self.manifest.counts

    def tokenizer(self) -> str:
        return (self.folder / TOKENIZER).read_bytes().decode()

    def stream(self, seed: int, skip: int = 0) -> Iterator[pa.Scalar]:
        """Yield shuffled rows, epoch after epoch, with a few files in memory. The first `skip` rows are left out."""
        parts = self.parts
        skipped_epochs, skip = divmod(skip, self.counts["rows"])
        for epoch in count(skipped_epochs):
            order = np.random.default_rng([seed, epoch]).permutation(len(parts))
            for number, places in enumerate(np.array_split(order, -(-len(parts) // _FILES_MIXED))):
                window = [parts[place] for place in places]
                size = sum(part.rows for part in window)
                if skip < size:
                    rows = pa.chunked_array(in_parallel(CorpusFile.read, window))
                    for index in np.random.default_rng([seed, epoch, number]).permutation(size)[skip:].tolist():
                        yield rows[index]
                skip = max(skip - size, 0)
