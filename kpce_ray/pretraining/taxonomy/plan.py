"""Makes a taxonomy: what its scan depends on, and the choice of concepts that follows it."""

from dataclasses import dataclass
from itertools import islice

import rjieba
from tokenizers import Tokenizer

from kpce_ray.config import Settings
from kpce_ray.errors import KpceError
from kpce_ray.languages.text import is_chinese
from kpce_ray.nn.tokenizer import PlainTokenizer
from kpce_ray.pretraining.corpus.folder import Corpus
from kpce_ray.pretraining.taxonomy import isa
from kpce_ray.pretraining.taxonomy.decisions import TaxonomyDecision
from kpce_ray.pretraining.taxonomy.folder import SCANNED_CONCEPTS, SCANNED_EDGES
from kpce_ray.pretraining.taxonomy.selection import Selection, select
from kpce_ray.storage.files import Location, fingerprint, in_parallel
from kpce_ray.tables.dumps.chunks import InputFile, find_inputs
from kpce_ray.tables.parquet import read_parquet
from kpce_ray.tables.sources import packing_of


@dataclass(frozen=True)
class TaxonomyPlan:
    inputs: list[InputFile]
    corpus: Corpus
    settings: Settings

    @classmethod
    def of(
        cls, edges: list[Location], labels: list[Location], qrank: list[Location], corpus: Corpus, settings: Settings
    ) -> "TaxonomyPlan":
        roles = [
            find_inputs("edges", edges, isa.FORMS, isa.EDGES, settings.input.encoding),
            find_inputs("labels", labels, (), isa.LABELS, settings.input.encoding),
            find_inputs("ranks", qrank, (), isa.QRANKS, settings.input.encoding),
        ]
        for inputs in filter(None, roles):  # Read each role's first chunk, to report a wrong header early.
            if not next((chunk for file in inputs for chunk in file.chunks(1)), None):
                raise KpceError(f"{inputs[0].source.path} holds no {inputs[0].role}.")
        return cls([file for inputs in roles for file in inputs], corpus, settings)

    @property
    def relations(self) -> list[str]:
        return sorted({name.strip().upper() for name in self.settings.taxonomy.relations.split("|")})

    @property
    def language(self) -> str:
        return (self.settings.taxonomy.language or self.corpus.manifest.language).lower()

    def is_all_wikidata(self) -> bool:
        """Whether the edges all come from Wikidata's dumps, which name entities only by their ids."""
        edges = [file for file in self.inputs if file.role == "edges"]
        starts = (chunk for file in edges for chunk in islice(file.chunks(1), 1))
        return all(packing_of(it.source.name) is not None for it in edges) and all(
            it.form in isa.FORMS for it in starts
        )

    def fingerprints(self) -> dict[str, str]:
        """Fingerprint what the scan depends on. Thresholds and decisions are applied later, so are left out."""
        return {
            "input": fingerprint([in_parallel(InputFile.stamp, self.inputs), self.settings.input.encoding]),
            "corpus": self.corpus.text_fingerprint,
            "relations": fingerprint([self.relations, self.language]),
        }

    def choose(self, folder: Location, decisions: list[TaxonomyDecision]) -> Selection:
        """Choose the concepts from the folder's scan."""
        tokenizer = PlainTokenizer(Tokenizer.from_str(self.corpus.tokenizer()))

        def is_word(label: str) -> bool:
            if is_chinese(label):  # BERT's vocabularies have only its characters.
                return len(rjieba.cut(label, False)) == 1
            ids = tokenizer.ids(f" {label}")  # For RoBERTa, a word begins with its space.
            return len(ids) == 1 and tokenizer.can_read(label, ids)

        edges, concepts = read_parquet(folder / SCANNED_EDGES), read_parquet(folder / SCANNED_CONCEPTS)
        return select(edges, concepts, self.corpus.counts["identified"], decisions, is_word, self.settings.taxonomy)
