"""ConcEPT's downstream tasks, and the benchmarks that can be built for them."""

from collections.abc import Sequence
from typing import Unpack, get_args

from kpce_ray.api.options import Options, PathLike, place, places, settings_of, several
from kpce_ray.api.work import executor_of
from kpce_ray.errors import KpceError
from kpce_ray.finetuning.benchmarks.finer import build_finer
from kpce_ray.finetuning.benchmarks.transfer import build_transfer
from kpce_ray.finetuning.job import EncoderScores, finetune_encoders
from kpce_ray.finetuning.runs import predict_file
from kpce_ray.finetuning.tasks.base import PredictionLine
from kpce_ray.pretraining.corpus.mentions import annotated_layout
from kpce_ray.pretraining.taxonomy.folder import Taxonomy
from kpce_ray.pretraining.taxonomy.isa import EDGES
from kpce_ray.pretraining.taxonomy.probes import build_probes
from kpce_ray.records import TaskName
from kpce_ray.storage.files import check_outside, write_bytes
from kpce_ray.storage.manifests import Stored
from kpce_ray.tables.dumps.chunks import read_whole

_TASK_DEFAULTS = {"triples": {"finetune.batch_size": 32}, "links": {"finetune.batch_size": 64}}


def finetune(
    task: TaskName,
    data: PathLike,
    out: PathLike,
    *,
    encoders: str | Sequence[str] = (),
    seeds: int = 1,
    **options: Unpack[Options],
) -> list[EncoderScores]:
    """Fine-tune each encoder `seeds` times on the benchmark in the folder `data`, and score it on the test rows."""
    if task not in get_args(TaskName) or not 1 <= seeds <= 100:
        raise KpceError(f"The task is one of {', '.join(get_args(TaskName))}, and seeds lies between 1 and 100.")
    folder, names = place(data), [*map(str, several(encoders))]
    executor = executor_of(options, defaults=_TASK_DEFAULTS.get(task), files=[folder])
    return finetune_encoders(task, folder, place(out), names, seeds, executor, options.get("overwrite", False))


def predict(file: PathLike, model: PathLike, **options: Unpack[Options]) -> list[PredictionLine]:
    """Return a fine-tuned model's prediction for each row of a file in its benchmark's format. Labels are optional."""
    return predict_file(place(model), place(file), settings_of(options).input.encoding)


def build_figer_finer(
    data: PathLike, out: PathLike, *, max_count: int = 10_000, **options: Unpack[Options]
) -> Stored[list[str]]:
    """Write FIGER without the types that have more than `max_count` training mentions. The manifest lists the files."""
    return _write(build_finer(place(data), max_count, settings_of(options).input.encoding), out, data, options)


def build_probing(
    texts: PathLike | Sequence[PathLike],
    taxonomy: PathLike,
    out: PathLike,
    *,
    items: int = 5000,
    **options: Unpack[Options],
) -> Stored[list[str]]:
    """Write up to `items` questions for each of COPEN's tasks CSJ and CiC, from a taxonomy and annotated text."""
    settings = settings_of(options)
    linked = read_whole("text", places(texts), annotated_layout(settings.corpus.min_score), settings.input.encoding)
    return _write(build_probes(linked, Taxonomy.open(place(taxonomy)), items), out, taxonomy, options)


def build_wiki_ckt(
    data: PathLike, isa: PathLike, out: PathLike, *, groups: int = 2000, **options: Unpack[Options]
) -> Stored[list[str]]:
    """Write a Wiki-CKT benchmark: facts that can be guessed from a similar fact about an entity of the same concept."""
    encoding = settings_of(options).input.encoding
    edges = read_whole("edges", [place(isa)], EDGES, encoding)
    return _write(build_transfer(place(data), edges, groups, encoding), out, data, options)


def _write(built: dict[str, bytes], out: PathLike, source: PathLike, options: Options) -> Stored[list[str]]:
    check_outside(folder := place(out), place(source))
    for name, content in built.items():
        if not options.get("overwrite") and (folder / name).is_file() and (folder / name).read_bytes() != content:
            raise KpceError(f"{folder / name} holds something else. Choose another --out, or pass --overwrite.")
    for name, content in built.items():
        write_bytes(folder / name, content)
    return Stored(folder, list(built))
