"""The folder of a pre-trained encoder, and its model card."""

import json
from dataclasses import dataclass

from typing_extensions import TypedDict

from kpce_ray.nn.encoder_names import PRETRAINING_MANIFEST, StoredEncoder
from kpce_ray.records import SectionValues
from kpce_ray.storage.files import Location
from kpce_ray.storage.manifests import Manifest
from kpce_ray.storage.results import ResultFolder

SAMPLE = "_sample"


class StartingEncoder(StoredEncoder):
    new_mlm_head: bool


class RankingScores(TypedDict):
    """Mean average precision, and the share of mentions whose best concept is right."""

    map: float
    accuracy: float


class ConceptScores(TypedDict):
    """The scores on some `mentions` of ranking by frequency, and of the network with each mention visible or masked."""

    mentions: int
    prior: RankingScores
    visible: RankingScores
    masked: RankingScores


class HeldOutScores(TypedDict, total=False):
    entities: int
    commonest: str
    all: ConceptScores
    without_commonest: ConceptScores


@dataclass(frozen=True, kw_only=True)
class EncoderManifest(Manifest):
    """Describes a pre-trained encoder. `base` is the one it started from, and `validation` has its held-out scores."""

    base: StartingEncoder
    corpus: dict[str, int]
    max_tokens: int
    steps: int
    tokens: int
    losses: dict[str, float]
    validation: HeldOutScores | None
    settings: SectionValues
    concepts: list[dict[str, str]]


class EncoderFolder(ResultFolder[EncoderManifest]):
    manifest, manifest_type, kind, command, version = PRETRAINING_MANIFEST, EncoderManifest, "an encoder", "pretrain", 1
    owned = r"concept_head\.safetensors"
    spared = (f"{SAMPLE}/",)

    @property
    def logs(self) -> Location:
        """The folder of TensorBoard logs. Its underscore keeps it out of the copies that workers download."""
        return self.folder / "_logs"


def model_card(manifest: EncoderManifest) -> str:
    """Return README.md, in the Hugging Face Hub's form. Names that users supplied appear only in a code block."""
    facts = {
        key: getattr(manifest, key) for key in ("base", "corpus", "steps", "tokens", "losses", "validation", "settings")
    }
    how = (
        f"masked language modelling and the prediction of {len(manifest.concepts):,} concepts of the entities that "
        "the text mentions (ConcEPT)"
        if manifest.concepts
        else "masked language modelling alone, as the control for ConcEPT"
    )
    head = """
kpce_ray.load_concepts(FOLDER).predict("Plato taught in Athens.", "Plato")"""
    block = json.dumps(facts, ensure_ascii=False, indent=2).replace("`", "\\u0060")
    return f"""---
library_name: transformers
pipeline_tag: fill-mask
tags: [kpce-ray]
---

# A pre-trained encoder

`kpce pretrain` trained this encoder further by {how}.

```python
transformers.AutoModel.from_pretrained(FOLDER){head if manifest.concepts else ""}
```

To extract concepts with it, give `kpce train` the setting `extractor.encoder=FOLDER`.

## Limits

It has the languages and the biases of its base model, its text and its taxonomy, and their licences apply to it. A
concept that the taxonomy lacks for an entity was taught as absent, so scores run low for concepts that are seldom
recorded. A predicted concept is a guess from a name and its context, not a fact about anyone.

## Training

`validation` is measured on entities whose every mention was kept out of this training. `map` is mean average
precision, and `accuracy` the share of mentions whose best concept is right. `prior` ranks concepts by frequency.

```json
{block}
```
"""
