"""What speed is measured against: two ways to run BERT-base, and the machine's matrix products."""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from common import cores

from kpce_ray.config import load_settings

BERT = "google-bert/bert-base-uncased"
REFERENCE_ENTITIES, REFERENCE_TOKENS = 24, 291
BATCH, BATCHES = 16, 4
PRODUCT = 512, 768, 3072


def on_each_core(work, *arguments, processes=None):
    count = processes or cores()
    with ProcessPoolExecutor(count, get_context("spawn")) as pool:
        return [run.result() for run in [pool.submit(work, *arguments) for _ in range(count)]]


def load_bert(threads: int):
    import torch
    from transformers import AutoModel, AutoTokenizer, logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    torch.set_num_threads(threads)
    return AutoTokenizer.from_pretrained(BERT), AutoModel.from_pretrained(BERT).eval().requires_grad_(False)


def reference_loop(abstracts: list[str], threads: int) -> float:
    """Entities a second in fp32, one at a time, padded as the KPCE authors' code pads."""
    tokenizer, model = load_bert(threads)
    options = {"padding": "max_length", "truncation": True, "max_length": REFERENCE_TOKENS, "return_tensors": "pt"}
    inputs = [tokenizer(abstract, **options) for abstract in abstracts[:REFERENCE_ENTITIES]]
    model(**inputs[0])
    started = time.monotonic()
    for row in inputs:
        model(**row)
    return len(inputs) / (time.monotonic() - started)


def reference_rate(abstracts: list[str]) -> float:
    """The better of one loop on all cores and one loop on each."""
    [together] = on_each_core(reference_loop, abstracts, cores(), processes=1)
    return max(together, sum(on_each_core(reference_loop, abstracts, 1)))


def batches_rate(abstracts: list[str]) -> float:
    """Padded Hugging Face batches under `map_batches`, with an actor on each core. Only their calls are timed."""
    from kpce_ray.cluster.session import ray_session

    class Encode:
        def __init__(self):
            self.tokenizer, self.model = load_bert(1)

        def __call__(self, batch):
            started, texts = time.monotonic(), list(batch["text"])
            self.model(**self.tokenizer(texts, padding=True, truncation=True, return_tensors="pt"))
            return {"seconds": [time.monotonic() - started]}

    with ray_session(load_settings()):
        import ray

        ray.cloudpickle.register_pickle_by_value(__import__(__name__))
        ray.data.DataContext.get_current().enable_progress_bars = False
        texts = [{"text": text} for text in abstracts[: BATCH * BATCHES * cores()]]
        pool = ray.data.ActorPoolStrategy(size=cores())
        dataset = ray.data.from_items(texts, override_num_blocks=BATCHES * cores())
        timed = dataset.map_batches(Encode, batch_size=BATCH, compute=pool, num_cpus=0.8).take_all()
    return cores() * len(texts) / sum(row["seconds"] for row in timed)


def peak(precision: str) -> float:
    """Operations a second of one large matrix product on one core, in ONNX Runtime."""
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    rows, inner, columns = PRODUCT
    left, right, out, operator = {
        "fp32": (np.float32, np.float32, TensorProto.FLOAT, "MatMul"),
        "int8": (np.uint8, np.int8, TensorProto.INT32, "MatMulInteger"),
    }[precision]
    inputs = {"a": np.ones((rows, inner), left)}
    graph = helper.make_graph(
        [helper.make_node(operator, ["a", "b"], ["c"])],
        "product",
        [helper.make_tensor_value_info("a", helper.np_dtype_to_tensor_dtype(np.dtype(left)), [rows, inner])],
        [helper.make_tensor_value_info("c", out, [rows, columns])],
        [numpy_helper.from_array(np.ones((inner, columns), right), "b")],
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
    session, seconds = onnxruntime.InferenceSession(model.SerializeToString(), options), []
    for _ in range(100):
        started = time.perf_counter()
        session.run(None, inputs)
        seconds.append(time.perf_counter() - started)
    return 2 * rows * inner * columns / np.median(seconds)
