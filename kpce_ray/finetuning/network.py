"""The network of every downstream task: an encoder, and a linear head over some of its tokens."""

from pathlib import Path

from safetensors.torch import save_file
from torch import Tensor, arange, nn
from transformers import PreTrainedModel

from kpce_ray.extraction.card import ENCODER

HEAD_WEIGHTS = "head.safetensors"


class MarkedNetwork(nn.Module):
    """The head reads `places` tokens concatenated, or the mean of all tokens if 0. With 0 `outputs`, it has no head."""

    def __init__(self, encoder: PreTrainedModel, places: int, outputs: int, dropout: float = 0) -> None:
        super().__init__()
        self.encoder, self._pools = encoder, not places
        width = max(places, 1) * encoder.config.hidden_size
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, outputs)) if outputs else nn.Identity()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """An output for each group of three inputs: ids and attention [B, T], and places [B, K]."""
        return tuple(self._read(*inputs[start : start + 3]) for start in range(0, len(inputs), 3))

    def save(self, folder: Path) -> None:
        self.encoder.save_pretrained(folder / ENCODER)
        save_file(self.head.state_dict(), folder / HEAD_WEIGHTS)

    def _read(self, ids: Tensor, attention: Tensor, places: Tensor) -> Tensor:
        hidden = self.encoder(input_ids=ids, attention_mask=attention).last_hidden_state
        if self._pools:
            weights = (attention / attention.sum(1, keepdim=True)).to(hidden.dtype)
            return self.head((hidden * weights[..., None]).sum(1)).float()
        return self.head(hidden[arange(len(ids), device=ids.device)[:, None], places].flatten(1)).float()
