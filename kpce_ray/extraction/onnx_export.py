"""Writes a model folder's networks as ONNX graphs that take one row at a time."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.quantization.fusions import FusionGelu
from onnxruntime.quantization.onnx_model import ONNXModel
from torch import Tensor, nn
from transformers import PreTrainedModel

from kpce_ray.extraction.card import CLASSIFIER_GRAPH, EXTRACTOR_GRAPH, Card
from kpce_ray.extraction.networks import SpanExtractor, read_classifier, read_extractor

_CONTRIB = "com.microsoft"


class _Scores(nn.Module):
    def __init__(self, extractor: SpanExtractor) -> None:
        super().__init__()
        self.extractor = extractor

    def forward(self, ids: Tensor, roles: Tensor) -> tuple[Tensor, ...]:
        return self.extractor.scores(ids, roles)


def export_graphs(folder: Path, card: Card) -> None:
    """Export both networks in fp32."""
    ids = torch.ones((1, 7), dtype=torch.int64)
    classifier, extractor = read_classifier(folder, card), read_extractor(folder, card)
    for encoder in (classifier.encoder, extractor.encoder):
        # Exported, torch's fused attention gains checks for empty rows, which take a tenth of the time.
        encoder.set_attn_implementation("eager")
    _export(classifier, classifier.encoder, {"ids": ids}, folder / CLASSIFIER_GRAPH)
    _export(_Scores(extractor), extractor.encoder, {"ids": ids, "roles": ids.clone()}, folder / EXTRACTOR_GRAPH)


def quantize(source: Path, target: Path) -> None:
    """Write a graph again with int8 matrix products."""
    model = onnx.load(source)
    del model.graph.value_info[:]
    with _quiet():
        # Seven-bit weights cannot overflow on CPUs without VNNI, so the file suits every machine.
        quantize_dynamic(
            model,
            target,
            op_types_to_quantize=["MatMul"],
            per_channel=True,
            reduce_range=True,
            weight_type=QuantType.QInt8,
        )
    _approximate_gelu(target)


def _approximate_gelu(file: Path) -> None:
    """Give a graph the faster GELU that is made with tanh. Its error is far below that of rounding to int8."""
    graph = ONNXModel(onnx.load(file))
    if FusionGelu(graph).apply():
        for node in graph.nodes():
            if (node.domain, node.op_type) == (_CONTRIB, "Gelu"):
                node.op_type = "FastGelu"
        graph.set_opset_import(_CONTRIB, 1)
        graph.topological_sort()
        onnx.save(graph.model, file)


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence the exporter's and the quantiser's warnings, which do not concern these graphs."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)


def _export(network: nn.Module, encoder: PreTrainedModel, inputs: dict[str, Tensor], file: Path) -> None:
    with _quiet():
        torch.onnx.export(
            network.eval(),
            tuple(inputs.values()),
            file,
            input_names=list(inputs),
            dynamic_axes={name: {1: "tokens"} for name in inputs},
            # Tracing is several times as fast. It is safe for BERT, whose code does not branch on a row's length.
            dynamo=encoder.config.model_type != "bert",
            opset_version=18,
            external_data=False,
            verbose=False,
        )
