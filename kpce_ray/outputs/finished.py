"""Reads an output that has its manifest."""

import logging
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.errors import DamagedError, KpceError, damage_in
from kpce_ray.outputs.all_edges import as_edges
from kpce_ray.outputs.folder import MANIFEST, OutputFolder, finish_publishing, is_half_published
from kpce_ray.outputs.manifest import OutputManifest
from kpce_ray.outputs.report.findings import Findings, Gatherer, Provenance
from kpce_ray.outputs.report.judgment import Judgment
from kpce_ray.outputs.report.page import REPORT, nameable, report_page, stored_findings
from kpce_ray.outputs.tables import ABSENT, KEPT, OF_TYPES, files_of, read_tables, select
from kpce_ray.storage.files import Location, fingerprint, locate, read_json, write_bytes, write_json
from kpce_ray.storage.locks import exclusive
from kpce_ray.storage.manifests import Stored
from kpce_ray.tables.parquet import conformed, read_parquet

CALIBRATION = "calibration.json"
_REPORT_WAIT_SECONDS = 2

logger = logging.getLogger(__name__)


class FinishedOutput(Stored[OutputManifest]):
    """An output that `kpce complete` has written to the end."""

    @classmethod
    def open(cls, folder: Location | str) -> "FinishedOutput":
        folder = locate(folder) if isinstance(folder, str) else folder
        if not (folder / MANIFEST).is_file() and is_half_published(folder):
            with exclusive(folder):
                finish_publishing(folder)
        if not (folder / MANIFEST).is_file():
            raise KpceError(f"{folder} is not a finished output. `kpce complete` writes one.")
        return cls(folder, OutputFolder.read(folder))

    @property
    def threshold(self) -> float:
        return self.manifest.settings["threshold"]

    @property
    def type_threshold(self) -> float | None:
        """The score that a type had to reach. It is None if the model has no concept head."""
        return self.manifest.settings.get("type_threshold")

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.manifest.fingerprints)

    @property
    def run(self) -> str:
        """The name under which verdicts record this output. It depends only on the input and the model."""
        return fingerprint([self.manifest.fingerprints.get(key) for key in ("input", "model")])[:16]

    def table(self, name: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
        return read_tables(files_of(self.folder, self.manifest.files, name), name, columns)

    def read(self, name: str) -> pa.Table:
        """The whole of a table, such as "edges" or "changes/added"."""
        return pa.concat_tables([select(name, None).empty_table(), *self.table(name)])

    @property
    def report(self) -> Location:
        return self.folder / REPORT

    @property
    def findings(self) -> Findings | None:
        """What the report holds. It is None if the report is missing, or is from release 0.6.0 or earlier."""
        return stored_findings(self.folder, self.manifest)

    def judgment(self) -> Judgment:
        places = dict.fromkeys(self.manifest.files, self.folder)
        findings = self.findings or Gatherer(self.manifest, places).findings(Provenance())
        return Judgment(nameable(self.folder), self.manifest, findings)

    def update_report(self, **changes: Any) -> None:
        """Change some fields of the report's `Findings`. The caller's work stands even if the report cannot change."""
        try:
            if (found := self.findings) and replace(found, **changes) != found:
                with exclusive(self.folder, wait_seconds=_REPORT_WAIT_SECONDS):
                    if found := self.findings:  # Another command may have changed it, or replaced the output.
                        write_bytes(self.report, report_page(self.folder, self.manifest, replace(found, **changes)))
        except (KpceError, OSError) as error:
            logger.warning("%s was not brought up to date: %s", self.report, error)

    def some_new_edges(self, entities: int) -> dict[str, list[str]]:
        """The new concepts of a few entities, by name, for a summary."""
        found: dict[str, list[str]] = {}
        for file in files_of(self.folder, self.manifest.files, "edges")[:entities]:
            for edge in read_parquet(file).slice(0, 1000).to_pylist():
                key = edge["entity_name"] or edge["entity_id"]
                if not edge["known"] and (key in found or len(found) < entities):
                    found.setdefault(key, []).append(edge["concept"])
        return found

    def all_edges(self, name: str) -> Iterator[pa.Table]:
        """A table of edges, such as "changes/added", and its table of types, both as rows of ALL_EDGES."""
        return map(as_edges, chain(self.table(name), self.table(OF_TYPES[name])))

    def standing_edges(self) -> Iterator[pa.Table]:
        """The output's own edges and types, and the earlier ones that it keeps for entities whose text has gone."""
        return chain(self.all_edges("edges"), self.all_edges(KEPT))

    def standing_entities(self, columns: list[str]) -> Iterator[pa.Table]:
        """The output's own entities, and those that have left the input but whose edges it keeps."""
        return chain(
            self.table("entities", columns), (conformed(it, select("entities", columns)) for it in self.table(ABSENT))
        )

    @property
    def calibrated(self) -> dict[str, float]:
        """The `threshold` and the `type_threshold` that `kpce calibrate` last chose, and the precision of each."""
        remedy = "Remove it, or run `kpce calibrate` again."
        stored = read_json(self.folder / CALIBRATION, remedy)
        with damage_in(self.folder / CALIBRATION, remedy):
            if not stored or stored.get("output") != self.fingerprint:
                return {}
            kinds = [kind for kind in ("", "type_") if f"{kind}precision" in stored or f"{kind}threshold" in stored]
            return {kind + name: float(stored[kind + name]) for kind in kinds for name in ("threshold", "precision")}

    def save_calibration(self, threshold: float, precision: float, of_types: bool = False) -> None:
        """Record the threshold for edges or for types, and keep the other."""
        file, kind = self.folder / CALIBRATION, "type_" * of_types
        if file.is_file() and b'"output"' not in file.read_bytes():
            raise KpceError(f"{file} is not from kpce, which keeps the threshold there. Move it.")
        chosen = {f"{kind}threshold": threshold, f"{kind}precision": precision}
        with suppress(DamagedError):
            chosen = self.calibrated | chosen
        write_json(file, {"format_version": 2, "output": self.fingerprint, **chosen})


def rows_of(entities: pa.Table, ids: Collection[str]) -> list[dict[str, Any]]:
    return entities.filter(pc.is_in(entities["entity_id"], pa.array(list(ids), pa.string()))).to_pylist()
