"""Cuts the input into shards, and checks the whole of it before any work starts."""

import copyreg
import hashlib
import json
import pickle
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from kpce_ray.config import InputSettings
from kpce_ray.errors import KpceError
from kpce_ray.languages.visible import visible
from kpce_ray.records import Entity, Reject
from kpce_ray.storage.files import fingerprint
from kpce_ray.tables.identity import digest_of, is_text_id
from kpce_ray.tables.readers import read_records
from kpce_ray.tables.sources import Source

_MAX_SHARD_CHARS = 16 * 2**20
CHANGED = "The input changed while it was being read. Run again when nothing is writing to it."
MARKUP = "reading of markup"
"""The fingerprint of an output whose abstracts have markup, and were read as their reader sees them."""
_REJECTS_SHOWN = 3
_WITH_CONCEPTS, _WITHOUT_CONCEPTS, _WITHOUT_TEXT = range(3)
_FIELDS = attrgetter(*Entity.__match_args__)
# Shards are pickled on their way to workers and feeders, and a frozen dataclass's own way is several times as slow.
copyreg.pickle(Entity, lambda entity: (Entity, _FIELDS(entity)))


@dataclass
class Shard:
    """Consecutive records of one file. The same input and settings always give the same shards."""

    name: str
    entities: list[Entity] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)

    def digest(self) -> str:
        rows = [*map(_digested, self.entities)]
        content = json.dumps([rows, [(r.source, r.line, r.reason) for r in self.rejects]])
        return hashlib.sha256(content.encode()).hexdigest()

    def number(self, copies: Mapping[int, int]) -> None:
        """Append a copy number to the ids of rows that repeat a text. `copies` maps row indices to those numbers."""
        for place, number in copies.items():
            self.entities[place] = replace(self.entities[place], id=f"{self.entities[place].id}-{number}")


def _digested(entity: Entity) -> tuple[Any, ...]:
    """Return the fields to hash. The optional graph fields count only if set, so stored fingerprints stay valid."""
    identifier = entity.id if entity.has_own_id else f"{entity.source}:{entity.line}"
    more = entity.instance_of, entity.subclass_of, entity.former_ids, entity.is_class
    return identifier, entity.name, entity.abstract, entity.concepts, *(more if more != ((), (), (), None) else ())


def read_shards(number: int, source: Source, settings: InputSettings) -> Iterator[Shard]:
    """Stream the shards of the input's file `number`."""
    count = chars = 0
    shard = Shard(f"{number:05d}-{count:06d}")
    for record in read_records(source, settings):
        if isinstance(record, Reject):
            shard.rejects.append(record)
            chars += len(record.record)
        else:
            shard.entities.append(record)
            chars += len(record.abstract or "") + len(record.name or "") + sum(map(len, record.concepts))
        if len(shard.entities) + len(shard.rejects) >= settings.shard_rows or chars >= _MAX_SHARD_CHARS:
            yield shard
            count, chars = count + 1, 0
            shard = Shard(f"{number:05d}-{count:06d}")
    if shard.entities or shard.rejects:
        yield shard


def id_hash(entity: Entity) -> int:
    return int.from_bytes(hashlib.blake2b(entity.id.encode(), digest_size=8).digest())


def text_digest(entity: Entity) -> int:
    return digest_of(entity.name, entity.abstract)


def has_markup(entity: Entity) -> bool:
    return bool(visible(entity.abstract or "").steps or visible(entity.name or "").steps)


def sample_rank(entity: Entity, concepts_first: bool = True) -> int:
    """Return an entity's sort key for the training sample: a fixed shuffle, with entities that lack text last."""
    return id_hash(entity) >> 2 | max(_tier(entity), _WITH_CONCEPTS if concepts_first else _WITHOUT_CONCEPTS) << 62


def _tier(entity: Entity) -> int:
    return _WITHOUT_TEXT if not entity.has_text else _WITH_CONCEPTS if entity.concepts else _WITHOUT_CONCEPTS


@dataclass(frozen=True)
class ShardSummary:
    """The summary of a shard that the driver keeps in memory. It takes 10 bytes for each entity."""

    name: str
    digest: str
    size: int
    id_hashes: np.ndarray
    tiers: np.ndarray
    has_text_id: np.ndarray
    rejects: int
    first_rejects: list[Reject]
    class_ids: str | None
    has_markup: bool
    languages: str | None

    @classmethod
    def of(cls, shard: Shard) -> "ShardSummary":
        hashes = np.array([id_hash(entity) for entity in shard.entities], dtype=np.uint64)
        tiers = np.array([_tier(entity) for entity in shard.entities], dtype=np.uint8)
        made = np.array([is_text_id(entity.id) for entity in shard.entities], dtype=bool)
        size, rejects = len(pickle.dumps(shard)), shard.rejects
        class_ids = fingerprint(ids) if any(ids := [entity.concept_ids for entity in shard.entities]) else None
        marked = any(map(has_markup, shard.entities))
        languages = fingerprint(codes) if any(codes := [entity.language for entity in shard.entities]) else None
        optional = class_ids, marked, languages
        return cls(shard.name, shard.digest(), size, hashes, tiers, made, len(rejects), rejects[:1], *optional)


class Survey:
    """The summary of an input that has been read through once and has passed all checks."""

    def __init__(self, sources: list[Source], settings: InputSettings, summaries: Sequence[ShardSummary]) -> None:
        self.sources, self.settings = sources, settings
        self._summaries = sorted(summaries, key=lambda summary: summary.name)
        self.digests = {summary.name: summary.digest for summary in self._summaries}
        self.fingerprint = fingerprint(self.digests)
        self.entities = sum(len(summary.id_hashes) for summary in summaries)
        self.shard_bytes = max((summary.size for summary in summaries), default=0)
        self.rejects = sum(summary.rejects for summary in summaries)
        self._check_rejects()
        if not self.entities:
            raise KpceError(f"There are no entities in {', '.join(source.name for source in sources)[:500]}.")
        self._check_ids()

    @property
    def class_ids_fingerprint(self) -> dict[str, str]:
        """A fingerprint of the column `concept_ids`, if it is filled. It decides only results that have types."""
        found = [summary.class_ids for summary in self._summaries]
        return {"class_ids": fingerprint(found)} if any(found) else {}

    @property
    def languages_fingerprint(self) -> dict[str, str]:
        """A fingerprint of the languages that the table declares. Models before format 4 do not depend on them."""
        found = [summary.languages for summary in self._summaries]
        return {"languages": fingerprint(found)} if any(found) else {}

    @property
    def markup_fingerprint(self) -> dict[str, str]:
        """Tells this job from one that read markup as text. Clean input has none, so its stored outputs stay valid."""
        return {MARKUP: "1"} if any(summary.has_markup for summary in self._summaries) else {}

    def sample(self, size: int, concepts_first: bool = True) -> tuple[int, int]:
        """The highest `sample_rank` in a sample of at most `size` entities with text, and the sample's size."""
        least = _WITH_CONCEPTS if concepts_first else _WITHOUT_CONCEPTS
        ranks = np.concatenate(
            [s.id_hashes >> 2 | s.tiers.clip(least).astype(np.uint64) << 62 for s in self._summaries]
        )
        ranks.sort()
        ranks = ranks[:size][ranks[:size] >> 62 != _WITHOUT_TEXT]
        if not len(ranks):
            raise KpceError(f"No entity has any text in the column {self.settings.columns.abstract!r}.")
        return int(ranks[-1]), len(ranks)

    def copies(self) -> dict[str, dict[int, int]]:
        """Find id-less rows that repeat an earlier text. For each shard, map their indices to copy numbers."""
        places = [np.flatnonzero(summary.has_text_id) for summary in self._summaries]
        hashes = np.concatenate([it.id_hashes[own] for it, own in zip(self._summaries, places, strict=True)])
        order, numbers = hashes.argsort(kind="stable"), np.empty(len(hashes), np.int64)
        numbers[order] = np.arange(len(hashes)) - hashes[order].searchsorted(hashes[order]) + 1
        parts = np.split(numbers, np.cumsum([*map(len, places)])[:-1])
        return {
            summary.name: dict(zip(own[part > 1].tolist(), part[part > 1].tolist(), strict=True))
            for summary, own, part in zip(self._summaries, places, parts, strict=True)
            if (part > 1).any()
        }

    def reader(self) -> Callable[[tuple[int, Source], Container[str]], Iterator[Shard]]:
        """A function that streams the shards of a numbered file, except those that it is told to skip.

        It checks that each shard is still as the survey found it, and it is small enough to send to workers.
        """
        return partial(_read_unchanged, self.digests, self.settings)

    def _check_rejects(self) -> None:
        records = self.entities + self.rejects
        if self.rejects > self.settings.max_reject_rate * records:
            shown = [reject for summary in self._summaries for reject in summary.first_rejects][:_REJECTS_SHOWN]
            raise KpceError(
                f"{self.rejects:,} of {records:,} records are unreadable, which is above the reject rate of "
                f"{self.settings.max_reject_rate:g} (input.max_reject_rate). Among them:"
                + "".join(f"\n  {reject.source} line {reject.line}: {reject.reason}" for reject in shown)
            )

    def _check_ids(self) -> None:
        hashes = np.concatenate([summary.id_hashes[~summary.has_text_id] for summary in self._summaries])
        hashes.sort()
        repeats = hashes[1:][hashes[1:] == hashes[:-1]]
        # Reading again names the id, and tells a true repeat from two ids with one hash.
        for suspects in (set(repeats[start : start + 1000].tolist()) for start in range(0, len(repeats), 1000)):
            places: dict[str, str] = {}
            for record in (r for source in self.sources for r in read_records(source, self.settings)):
                if isinstance(record, Entity) and id_hash(record) in suspects:
                    place = f"{record.source} line {record.line}"
                    if record.id in places:
                        raise KpceError(
                            f"The id {record.id!r} is repeated: {places[record.id]} and {place}. "
                            f"Each entity needs one row. Rows that repeat an id: {len(repeats):,}. If the table has a "
                            "row for each concept, `kpce import TABLE --out FOLDER` merges them into one for each id."
                        )
                    places[record.id] = place


def _read_unchanged(
    digests: dict[str, str], settings: InputSettings, file: tuple[int, Source], skipped: Container[str]
) -> Iterator[Shard]:
    for shard in read_shards(*file, settings):
        if shard.name not in skipped:
            if digests.get(shard.name) != shard.digest():
                raise KpceError(CHANGED)
            yield shard
