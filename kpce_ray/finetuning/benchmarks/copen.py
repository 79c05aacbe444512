"""Reads COPEN's three tasks as multiple-choice questions. A row's fields show which task it belongs to."""

from typing import Any, Literal, NamedTuple

from kpce_ray.errors import KpceError
from kpce_ray.finetuning.benchmarks import files
from kpce_ray.records import Span
from kpce_ray.tables.sources import Source

_EXPECTED = (
    "the fields query.name, candidates and label (CSJ), text, concept.pos and label (CPJ), "
    "or sentence, entity.name, entity.pos, candidates and label (CiC)"
)


class Choice(NamedTuple):
    """One multiple-choice question. `span` is the entity or concept within `text`.

    `values` lists the options in each form (id, name, index). `label` numbers the right one; `form` is the file's form.
    """

    id: Any
    kind: Literal["csj", "cpj", "cic"]
    text: str
    span: Span
    options: list[str]
    values: dict[str, list[Any]]
    label: int | None = None
    form: str | None = None


class _Named(files.Fields):
    name: str
    id: str | int | None = None


class _Placed(files.Fields):
    pos: tuple[int, int]


class _Csj(files.Fields):
    query: _Named
    candidates: list[_Named]


class _Cpj(files.Fields):
    text: str
    concept: _Placed


class _Cic(files.Fields):
    sentence: str
    entity: _Placed
    concept_chains: tuple[list[str], ...] = ()
    candidates: tuple[str, ...] = ()


def read_choices(source: Source, labelled: bool, encoding: str) -> list[Choice]:
    def convert(row: Any) -> list[Choice]:
        choice, label = _choice(row), row.get("label")
        if not choice.options:
            raise ValueError("it has no candidates")
        if label in (None, "", -1):
            if labelled:
                raise ValueError("label is missing")
            return [choice]
        for form, values in choice.values.items():
            if label in values:
                return [choice._replace(label=values.index(label), form=form)]
        raise ValueError(f"the label {label!r:.60} is none of its candidates")

    rows = files.json_rows(source, files.read_text(source, encoding), _EXPECTED)
    choices = files.convert_rows(source, rows, convert, _EXPECTED)
    if other := next((n for n, choice in enumerate(choices) if choice.kind != choices[0].kind), None):
        raise KpceError(f"{source.path} row {other + 1} is of another of COPEN's tasks than row 1.")
    return [choice._replace(id=number) if choice.id is None else choice for number, choice in enumerate(choices)]


def _choice(row: Any) -> Choice:
    if files.has(row, "query"):
        csj = _Csj.of(row)
        names, name = [it.name for it in csj.candidates], csj.query.name
        values: dict[str, list[Any]] = {"id": [it.id for it in csj.candidates], "name": names}
        return Choice(row.get("id"), "csj", name, (0, len(name)), names, values | {"index": [*range(len(names))]})
    if files.has(row, "sentence"):
        cic = _Cic.of(row)
        concepts = list(cic.candidates or dict.fromkeys(it for chain in cic.concept_chains for it in chain))
        names, words = [concept.rpartition("_")[2] for concept in concepts], cic.sentence.split()
        values = {"id": concepts, "name": names, "index": [*range(len(names))]}
        return Choice(row.get("id"), "cic", " ".join(words), files.char_span(words, *cic.entity.pos), names, values)
    cpj = _Cpj.of(row)
    words, values = cpj.text.split(), {"index": [0, 1], "id": ["0", "1"], "name": ["false", "true"]}
    span = files.char_span(words, *cpj.concept.pos)
    return Choice(row.get("id"), "cpj", " ".join(words), span, ["false", "true"], values)
