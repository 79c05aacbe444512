"""Finds the decisions that belong to an output's graph, and the entities that they are about.

A folder of decisions keeps a sample of its graph's entities. An output is of that graph if it has half of the sample.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import count
from pathlib import Path

import pyarrow as pa
import regex

from kpce_ray.decisions.entities import GraphEntities, Sample, other_ids
from kpce_ray.decisions.store import FILE, Decisions, editing, output_run
from kpce_ray.errors import KpceError, StorageError, damage_in
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.tables import select
from kpce_ray.storage.files import Location, fingerprint, locate_from, parent, read_json, subfolders, write_json
from kpce_ray.tables.identity import TEXT_ID_OF_DIGEST, is_row_id
from kpce_ray.tables.scratch import scratch

USUAL_FOLDER, GRAPH_FILE = "kpce-decisions", "graph.json"

logger = logging.getLogger(__name__)


class GraphDecisions:
    """An output's decisions. They are in the folder `given`, or else in its graph's folder, which may not exist yet."""

    def __init__(self, output: FinishedOutput, given: Location | None = None) -> None:
        self.output, self._is_given, self._is_recorded = output, given is not None, False
        self._matches: dict[str, bool] = {}
        with GraphEntities(output) as entities:
            self.folder = given or self._inherited() or self._find(entities)
            stored = Decisions.read(self.folder)
            self._pins = pins(stored, [output, *self._relatives(self.folder)] if has_row_ids(stored) else [])
            stored.rename(self._pins)
            # Decisions that were all made on this output are under its own ids, so its entities need not be read.
            is_own = self._runs(stored) == {output.run} and output.manifest.format_version >= 3
            is_own &= not output.manifest.counts.get("renamed")
        self._decided_elsewhere = set() if is_own else {it.entity_id for it in stored.on_entities}
        self._is_recorded = is_own and bool(_stored_samples(self.folder))
        self._is_claimed = self.exists

    @property
    def exists(self) -> bool:
        return (self.folder / FILE).is_file()

    def read(self) -> Decisions:
        """Read the decisions, under the ids that the entities have in this output."""
        return self._prepared(Decisions.read(self.folder)).under_present_ids()

    @contextmanager
    def editing(self, in_haste: bool = False) -> Iterator[Decisions]:
        """`in_haste` leaves the graph's sample to a later edit, unless another review may have taken the folder."""
        with editing(self.folder) as decisions:
            self._is_claimed |= not self.exists
            is_due = not (self._is_recorded or (in_haste and self._is_claimed))
            samples = self._samples_with_ours(decisions) if is_due else None
            yield self._prepared(decisions)
            if samples:
                write_json(self.folder / GRAPH_FILE, {"format_version": 1, "samples": samples})
        self._is_recorded |= is_due

    def prepare(self) -> None:
        """Do now the slow part of the first edit, which is to sample the output's entities."""
        if not self._is_recorded:
            with GraphEntities(self.output) as entities:
                for sample in _stored_samples(self.folder) or ():
                    self._is_of_this_graph(sample, entities)
                self._own_sample = entities.sample()

    def secure(self) -> None:
        """Store the graph's sample and lasting ids for verdicts on rows, while this output is there to supply them."""
        if self.exists and (self._pins or not (self.folder / GRAPH_FILE).is_file()):
            with self.editing():
                pass

    def origin(self, out: Location) -> dict[str, list[str]]:
        """The `origin` for the manifest of an output made from this one, by which it finds the same decisions."""
        Decisions.read(self.folder, must_exist=self._is_given)
        kind, place = ("decisions", self.folder) if self.exists else ("home", parent(self.folder))
        return {"output": _names(self.output.folder, out), kind: _names(place, out)}

    @cached_property
    def _other_ids(self) -> dict[str, list[str]]:
        return other_ids(self.output, self._decided_elsewhere)

    def _prepared(self, decisions: Decisions) -> Decisions:
        decisions.rename(self._pins)
        decisions.other_ids = self._other_ids
        return decisions

    def _recorded(self, kind: str) -> list[Location]:
        """The folders of one kind in the manifest's `origin`. Each is there as a relative and an absolute path."""
        folder, names = self.output.folder, self.output.manifest.origin.get(kind, ())
        places: list[Location] = []
        for name in names:
            with suppress(StorageError):  # An output may have been copied to where its old store is out of reach.
                places.append(locate_from(folder, name))
        return places

    def _inherited(self) -> Location | None:
        names = self.output.manifest.origin.get("decisions")
        place = next((place for place in self._recorded("decisions") if (place / FILE).is_file()), None)
        if names and not place:
            raise KpceError(
                f"The decisions on {self.output.folder} were in {names[-1]}. Give their folder in --decisions."
            )
        return place

    def _find(self, entities: GraphEntities) -> Location:
        inherited = [home for home in self._recorded("home") if home.is_dir()][:1]
        homes = list(dict.fromkeys([*inherited, parent(self.output.folder)]))
        names = ((home, name) for home in homes for name in sorted(subfolders(home)))
        taken = [home / name for home, name in names if regex.fullmatch(rf"{USUAL_FOLDER}(-\d+)?", name)]
        taken = [folder for folder in taken if (folder / FILE).is_file()]
        own = [folder for folder in taken if self._is_ours(folder, entities)]
        if len(own) > 1:
            raise KpceError(f"Both {own[0]} and {own[1]} hold decisions on this graph. Choose one with --decisions.")
        if taken and not own:
            logger.warning("%s is about other entities, so it does not apply. --decisions would take it.", taken[0])
        free = (homes[0] / (USUAL_FOLDER + (f"-{number}" if number > 1 else "")) for number in count(1))
        return own[0] if own else next(folder for folder in free if folder not in taken)

    def _is_ours(self, folder: Location, entities: GraphEntities) -> bool:
        with suppress(KpceError):  # A fault in another graph's decisions must not stop this one's.
            if self.output.run in self._runs(Decisions.read(folder)):
                return True
        samples = self._samples_of(folder, Decisions.read(folder) if _stored_samples(folder) is None else Decisions())
        return not samples or any(self._is_of_this_graph(sample, entities) for sample in samples)

    def _is_of_this_graph(self, sample: Sample, entities: GraphEntities) -> bool:
        if (name := fingerprint(sample)) not in self._matches:
            self._matches[name] = entities.are_those_of(sample)
        return self._matches[name]

    @staticmethod
    def _runs(decisions: Decisions) -> set[str]:
        return {output_run(it.run) for it in decisions.on_entities}

    @cached_property
    def _own_sample(self) -> Sample:
        with GraphEntities(self.output) as entities:
            return entities.sample()

    def _samples_of(self, folder: Location, decisions: Decisions) -> list[Sample]:
        """The samples of the graphs that a folder of decisions is about. For format 1, nearby outputs supply them."""
        if (stored := _stored_samples(folder)) is not None or not (folder / FILE).is_file():
            return stored or []
        runs, outputs = self._runs(decisions), [self.output, *self._relatives(folder)]
        owners = [it for it in outputs if it.run in runs] or [it for it in outputs if it.manifest.format_version < 3]
        samples = []
        for owner in {it.manifest.fingerprints["input"]: it for it in owners}.values():
            with GraphEntities(owner) as entities:
                samples.append(entities.sample())
        return samples

    def _samples_with_ours(self, decisions: Decisions) -> list[Sample]:
        """The folder's samples, with this output's sample in place of any earlier ones of the same graph."""
        samples = self._samples_of(self.folder, decisions)
        with GraphEntities(self.output) as entities:
            others = [sample for sample in samples if not self._is_of_this_graph(sample, entities)]
            if samples and others == samples and not self._is_given and "decisions" not in self.output.manifest.origin:
                raise KpceError(f"{self.folder} has just been taken for another graph. Start the review again.")
            return [*others, self._own_sample]

    def _relatives(self, folder: Location) -> list[FinishedOutput]:
        return outputs_near([parent(folder), parent(self.output.folder)], self._recorded("output"))


def decisions_to_learn(folder: Location) -> Decisions:
    """Read a folder of decisions for a training, which has no output through which to read them."""
    decisions = Decisions.read(folder, must_exist=True)
    decisions.rename(pins(decisions, outputs_near([parent(folder)], []) if has_row_ids(decisions) else []))
    return decisions


def has_row_ids(decisions: Decisions) -> bool:
    return any(is_row_id(it.entity_id) for it in decisions.on_entities)


def pins(decisions: Decisions, outputs: list[FinishedOutput]) -> dict[tuple[str, str], str]:
    """Map each run and FILE:LINE id that has a verdict to the id made from the text on that line in that run."""
    wanted = {(it.run, it.entity_id) for it in decisions.on_entities if is_row_id(it.entity_id)}
    found, columns = dict[tuple[str, str], str](), ["entity_id", "source", "line", "digest"]
    for output in outputs:
        if own := [(run, entity) for run, entity in wanted - found.keys() if output_run(run) == output.run]:
            with scratch() as db:
                db.load("entities", select("entities", columns), output.table("entities", columns))
                db.load_rows("wanted", pa.schema({"run": pa.string(), "id": pa.string()}), own)
                rows = "SELECT digest, unnest([entity_id, source || ':' || line]) AS id FROM entities"
                query = f"SELECT run, id, {TEXT_ID_OF_DIGEST} FROM ({rows}) JOIN wanted USING (id) WHERE digest NOTNULL"
                found |= {(run, row): text for run, row, text in db.run(query)}
    return found


def outputs_near(homes: list[Location], others: list[Location]) -> list[FinishedOutput]:
    found = []
    for folder in dict.fromkeys([*others, *(home / name for home in homes for name in sorted(subfolders(home)))]):
        with suppress(KpceError, OSError):
            found.append(FinishedOutput.open(folder))
    return found


def _stored_samples(folder: Location) -> list[Sample] | None:
    remedy = "Remove that file, and give the folder in --decisions at the next review."
    stored = read_json(folder / GRAPH_FILE, remedy)
    with damage_in(folder / GRAPH_FILE, remedy):
        return stored and [[[str(a), b and str(b), c and int(c)] for a, b, c in each] for each in stored["samples"]]


def _names(place: Location, out: Location) -> list[str]:
    is_local = isinstance(place, Path) and isinstance(out, Path)
    return [os.path.relpath(str(place), str(out)), str(place)] if is_local else [str(place)]
