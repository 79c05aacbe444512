"""The folder of a pre-trained encoder, and its model card."""

import json
from typing import Any

from kpce_ray.storage.files import Location
from kpce_ray.storage.results import ResultFolder

SAMPLE = "_sample"


class EncoderFolder(ResultFolder):
    card, kind, command, version = "pretraining.json", "an encoder", "pretrain", 1
    owned = r"concept_head\.safetensors"
    spared = (f"{SAMPLE}/",)

    @property
    def logs(self) -> Location:
        """Its name keeps it out of the copies that workers download."""
        return self.folder / "_logs"


def model_card(card: dict[str, Any]) -> str:
    """README.md, in the form that the Hugging Face Hub shows. Users' names stand only in a code block."""
    facts = {key: card[key] for key in ("base", "corpus", "steps", "tokens", "losses", "validation", "settings")}
    how = (
        f"masked language modelling and the prediction of {len(card['concepts']):,} concepts of the entities that "
        "the text mentions (ConcEPT)"
        if card["concepts"]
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
transformers.AutoModel.from_pretrained(FOLDER){head if card["concepts"] else ""}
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
