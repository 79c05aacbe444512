"""A refresh: it reuses a previous output's results for unchanged entities, and lists what is added and removed."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.completion.routing import routed
from kpce_ray.decisions.discovery import GraphDecisions
from kpce_ray.errors import KpceError
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.outputs.all_edges import as_edges
from kpce_ray.outputs.changes import Changes
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.heads import TYPE_COLUMNS
from kpce_ray.outputs.tables import HEAD_INPUTS, KEPT, OF_TYPES, RESULT_COLUMNS, accepted_types
from kpce_ray.outputs.writer import OutputWriter, Receipt
from kpce_ray.storage.files import Location, in_parallel
from kpce_ray.tables.scratch import scratch
from kpce_ray.tables.shards import MARKUP, Shard, has_markup, text_digest

_ALWAYS_ALLOWED = 10
_THRESHOLDS = "threshold", "type_threshold"


@dataclass(frozen=True)
class Refresh:
    """A refresh of `previous`, which may remove the share `max_removed` of its edges, and as much of its types.

    `calibrated` has the previous output's calibrated thresholds, if any. It counts as having been written at those.
    The survey fills in `texts`.
    """

    previous: FinishedOutput
    max_removed: float
    origin: dict[str, list[str]]
    calibrated: dict[str, float]
    texts: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(
        cls, previous: FinishedOutput, out: Location, max_removed: float, given: Location | None = None
    ) -> "Refresh":
        decisions = GraphDecisions(previous, given)
        decisions.secure()
        return cls(previous, max_removed, decisions.origin(out), previous.calibrated)

    @property
    def note(self) -> Callable[[Shard], dict[str, np.ndarray]]:
        """What the survey notes of each shard. Results of an output that read markup as text are not reused."""
        return partial(text_digests, MARKUP in self.previous.manifest.fingerprints)

    def with_threshold(self, model: PinnedModel) -> PinnedModel:
        """Give the model the previous output's thresholds, if it made that output. One that is set stays."""
        previous = self.previous
        if previous.manifest.fingerprints["model"] != model.fingerprint:
            return model
        earlier = previous.manifest.settings
        kept: dict[str, Any] = {
            name: self.calibrated.get(name, earlier.get(name))
            for name in _THRESHOLDS
            if name in earlier and not getattr(model.settings, name)
        }
        return replace(model, **kept, settings=replace(model.settings, **kept))

    def can_reuse(self, job: dict[str, str], settings: Mapping[str, Any]) -> bool:
        """Whether the previous candidates are valid for this job. Its threshold and its device may differ."""

        def decisive(values: Mapping[str, Any]) -> list[Any]:
            return [min(values["candidate_floor"], values["threshold"]), values["max_chars"], values.get("max_topics")]

        manifest = self.previous.manifest
        return (
            all(manifest.fingerprints.get(key) == job.get(key) for key in ("model", "algorithm"))
            and manifest.format_version > 1
            and ("languages" in job or "languages" not in manifest.fingerprints)  # Rows keep a declared language.
            and decisive(manifest.settings) == decisive(settings)
        )

    def carry(self, shards: Iterable[str], output: OutputWriter) -> None:
        """Store with each shard the previous results of its unchanged entities, even if they have moved shard."""
        names, stored = sorted(shards), self.previous.table("entities", RESULT_COLUMNS + HEAD_INPUTS)
        found = routed(stored, [self.texts[it] for it in names])
        in_parallel(lambda it: output.save_carried(names[it[0]], it[1]), found, 32)
        pa.default_memory_pool().release_unused()  # The workers need it next.

    def changes(self, output: OutputWriter, receipts: Iterable[Receipt]) -> Receipt:
        """Write the edges and types that are added, removed and kept. Too many removals of either are an error."""
        with scratch() as db:
            changes = Changes(db, output, receipts, map(as_edges, self._before()))
            changes.follow_ids(self.previous)
            for kind in ("edges", "types"):
                removed, total, some = changes.removals(of_types=kind == "types")
                if removed > max(self.max_removed * total, _ALWAYS_ALLOWED):
                    raise KpceError(
                        f"This run would remove {removed:,} of the {total:,} {kind} of {self.previous.folder}, "
                        "among them:"
                        + "".join(f"\n  {entity[:80]} is a {concept}" for entity, concept in some)
                        + "\nIf that is right, run again with --confirm-removals. The work so far is kept."
                    )
            return changes.save()

    def _before(self) -> Iterator[pa.Table]:
        """The edges and types that stood. A calibrated threshold may put a broader type in the place of another."""
        read, least, least_type = self.previous.table, *(self.calibrated.get(it, 0) for it in _THRESHOLDS)
        yield from (it.filter(pc.field("score") >= least) for it in chain(read("edges"), read(KEPT)))
        yield from (it.filter(pc.field("score") >= least_type) for it in read(OF_TYPES[KEPT]))
        candidates = read("entities", ["entity_id", "entity_name", "language", *TYPE_COLUMNS])
        yield from (accepted_types(it, least_type) for it in candidates) if least_type else read("types")


def text_digests(with_markup: bool, shard: Shard) -> dict[str, np.ndarray]:
    """The digests of a shard's reusable texts, under the shard's name. The survey adds them to `Refresh.texts`."""
    reusable = (entity for entity in shard.entities if with_markup or not has_markup(entity))
    return {shard.name: np.array([*map(text_digest, reusable)], np.int64)}
