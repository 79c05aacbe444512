"""A taxonomy folder. The scan of the dumps is kept in it, so new thresholds and decisions read no dump again."""

import hashlib
from collections import Counter
from dataclasses import astuple, dataclass, fields
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from typing_extensions import TypedDict

from kpce_ray.config import TaxonomySettings
from kpce_ray.errors import KpceError
from kpce_ray.pretraining.corpus.folder import Corpus
from kpce_ray.pretraining.taxonomy import decisions
from kpce_ray.pretraining.taxonomy.selection import Candidate, Selection
from kpce_ray.storage.files import Location, fingerprint, write_bytes
from kpce_ray.storage.manifests import Stored
from kpce_ray.storage.results import RemadeFolder, ResultFolder
from kpce_ray.tables.dumps.tally import TallyManifest
from kpce_ray.tables.parquet import parquet_bytes, read_parquet
from kpce_ray.tables.spreadsheets import to_csv

CARD = "taxonomy.json"
CANDIDATES = "candidates.csv"
SCANNED_EDGES = "scan/edges.parquet"
SCANNED_CONCEPTS = "scan/concepts.parquet"
FORMAT_VERSION = 1


class EntitiesFile(TypedDict):
    file: str
    rows: int
    mentions: int


@dataclass(frozen=True, kw_only=True)
class TaxonomyManifest:
    """The contents of `taxonomy.json`. `concepts` are the kept ones, and `left_out` counts the others by reason."""

    format_version: int = FORMAT_VERSION
    corpus: str
    corpus_mentions: int
    settings: dict[str, Any]
    records: dict[str, int]
    rejects: dict[str, int]
    min_mentions: int
    left_out: dict[str, int]
    unmatched_decisions: list[str]
    entities: EntitiesFile
    concepts: list[Candidate]


class ScanFolder(ResultFolder[TallyManifest]):
    manifest, manifest_type, kind, command = "scan/scan.json", TallyManifest, "a taxonomy", "taxonomy"
    version, spared = FORMAT_VERSION, (decisions.FILE,)
    owned = r"scan/(edges|concepts)\.parquet|rejects/part-\w+-\d+-\d+\.parquet"


class TaxonomyFolder(RemadeFolder[TaxonomyManifest]):
    """The concepts that are chosen from the folder's scan."""

    manifest, manifest_type, kind, command, version = CARD, TaxonomyManifest, "a taxonomy", "taxonomy", FORMAT_VERSION
    owned = r"entities/part-[0-9a-f]{16}\.parquet|candidates\.csv"

    def check_folder(self, overwrite: bool) -> None:
        super().check_folder(overwrite)
        if (file := self.folder / CANDIDATES).is_file() and b"decision" in file.read_bytes().split(b"\n")[0].lower():
            raise KpceError(f"{file} holds decisions, and every build replaces it. Name it {decisions.FILE}.")

    def stage_selection(
        self, selection: Selection, scan: TallyManifest, corpus: Corpus, settings: TaxonomySettings
    ) -> TaxonomyManifest:
        """Stage the files, and return the manifest. It names the entities' file by the hash of its content."""
        edges = selection.edges.sort_by([("entity", "ascending"), ("concept", "ascending")])
        entities = edges.group_by(["entity", "mentions"], use_threads=False).aggregate([("concept", "list")])
        content = parquet_bytes(entities.rename_columns({"concept_list": "concepts"}).sort_by("entity"))
        file = f"entities/part-{hashlib.sha256(content).hexdigest()[:16]}.parquet"
        write_bytes(self.staged / file, content)
        header = [field.name for field in fields(Candidate)]
        write_bytes(self.staged / CANDIDATES, to_csv([header, *map(astuple, selection.candidates)]))
        return TaxonomyManifest(
            corpus=corpus.text_fingerprint,
            corpus_mentions=corpus.counts["identified"],
            settings=settings.as_dict(),
            records=scan.records,
            rejects=scan.rejects,
            min_mentions=selection.min_mentions,
            left_out=dict(Counter(it.status.partition(" into ")[0] for it in selection.candidates if not it.kept)),
            unmatched_decisions=selection.unmatched,
            entities={"file": file, "rows": len(entities), "mentions": pc.sum(entities["mentions"]).as_py()},
            concepts=[candidate for candidate in selection.candidates if candidate.kept],
        )


@dataclass(frozen=True)
class EntityConcepts:
    """The entities that have concepts. Entity n has the concepts numbered `concepts[starts[n] : starts[n + 1]]`."""

    entities: pa.Array
    mentions: np.ndarray
    starts: np.ndarray
    concepts: np.ndarray

    def table(self, entities: np.ndarray, concepts: int) -> np.ndarray:
        """Return a boolean array [entities, concepts] that says which concepts each of the numbered entities has."""
        table = np.zeros((len(entities), concepts), bool)
        for row, entity in zip(table, entities.tolist(), strict=True):
            row[self.concepts[self.starts[entity] : self.starts[entity + 1]]] = True
        return table


class Taxonomy(Stored[TaxonomyManifest]):
    """A finished taxonomy."""

    @classmethod
    def open(cls, folder: Location) -> "Taxonomy":
        return cls(folder, TaxonomyFolder.read(folder))

    @property
    def concepts(self) -> list[dict[str, str]]:
        return [{"id": it.concept, "label": it.label or it.concept} for it in self.manifest.concepts]

    @property
    def fingerprint(self) -> str:
        return fingerprint([self.manifest.entities["file"], self.concepts])

    def members(self) -> EntityConcepts:
        table = read_parquet(self.folder / self.manifest.entities["file"])
        lists = table["concepts"].combine_chunks()
        numbers = pc.index_in(lists.flatten(), pa.array([it["id"] for it in self.concepts], pa.large_string()))
        entities = table["entity"].combine_chunks()
        return EntityConcepts(entities, table["mentions"].to_numpy(), lists.offsets.to_numpy(), numbers.to_numpy())
