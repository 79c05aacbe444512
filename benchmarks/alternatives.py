"""Our models beside what a user might pick instead: speed, quality and the cost of 6 million entities.

Each runs alone in a process of one thread, and is timed by that process's CPU time, with its start left out. Speed is
measured on en-train, and F1 on the strict set. Types are those of en-judged, and count as right if the best class is
one that the graph gives. Train the models on en-train, which the linear classifier learns from too.
"""

import argparse
import json
import os
import re
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from common import SHARED, entities, machine, rows
from dumps import RELEASE, ROOT

from kpce_ray.records import Entity

ENTITIES, BATCH = 6_000_000, 64
EMBEDDER, PARSER = "sentence-transformers/all-MiniLM-L6-v2", "en_core_web_sm"
THREADS = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"
INSTRUCTION = (
    "List the phrases of the text that say what kind of thing its subject is. Give each main noun alone and with its "
    "modifiers, separated by semicolons. Answer 'none' if the text does not say."
)
# These examples are model-written and invented.
SHOTS = {
    "Ada Holm is a Danish lyric poet and painter.": "poet; lyric poet; Danish lyric poet; painter",
    "Kelby lies two miles from the coast, and has a church.": "none",
    "Red Tide is a science fiction novel by Jo Lane. It is also a satire.": "novel; science fiction novel; satire",
}


class Answer(NamedTuple):
    """An entity's concepts and its best class. A contender gives None for what it does not do."""

    concepts: list[str] | None = None
    best_class: str | None = None


Contender = Callable[[list[Entity]], list[Answer]]


def answering(extractor) -> Contender:
    def answer(result) -> Answer:
        types = getattr(result, "type_candidates", ())
        return Answer([it.concept for it in result.concepts], types[0].class_label if types else None)

    return lambda batch: [*map(answer, extractor.extract_many(batch))]


def ours(folder: str, read_all: bool = False) -> Contender:
    from kpce_ray.extraction.extractor import Extractor
    from kpce_ray.extraction.runtimes import OnnxRuntime

    return answering(Extractor(Path(folder), OnnxRuntime(Path(folder), threads=1), read_all=read_all))


def released(folder: str) -> Contender:
    """These modules are release 0.4.0's."""
    extractor, runtimes = (import_module(f"kpce_ray.inference.{it}") for it in ("extractor", "runtimes"))
    return answering(extractor.Extractor(Path(folder), runtimes.OnnxRuntime(Path(folder), threads=1)))


def plain_loop(folder: str) -> Contender:
    """Our weights in transformers: fp32, a window at a time, and all of the text."""
    import torch

    from kpce_ray.extraction.card import read_card
    from kpce_ray.extraction.extractor import Extractor
    from kpce_ray.extraction.networks import read_extractor
    from kpce_ray.extraction.runtimes import OnnxTopics
    from kpce_ray.extraction.windows import Scored

    network = read_extractor(Path(folder), read_card(Path(folder))).requires_grad_(False)

    class Loop(OnnxTopics):
        def scores(self, rows, floor=0):
            return [*map(self.score, rows)]

        def score(self, row):
            spans, *summaries = network.scores(torch.from_numpy(row.ids[None]), torch.from_numpy(row.roles[None]))
            return Scored(spans[0, row.text_start : row.text_stop].numpy(), *(it[0].numpy() for it in summaries))

    return answering(Extractor(Path(folder), Loop(Path(folder)), read_all=True))


def prompted(name: str) -> Contender:
    """Greedy answers in fp32. The prompt's fixed part is encoded once, and a phrase counts only if the text has it."""
    import copy

    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).requires_grad_(False)
    turns = [("system", INSTRUCTION), *(turn for q, a in SHOTS.items() for turn in (("user", q), ("assistant", a)))]
    chat = [{"role": role, "content": content} for role, content in turns]
    encode = partial(tokenizer.apply_chat_template, return_tensors="pt", return_dict=True)
    fixed = model(**encode(chat), use_cache=True).past_key_values

    def answer(entity: Entity) -> Answer:
        asked = encode([*chat, {"role": "user", "content": entity.abstract}], add_generation_prompt=True)
        ids = model.generate(**asked, past_key_values=copy.deepcopy(fixed), max_new_tokens=40, do_sample=False)
        said = tokenizer.decode(ids[0, asked["input_ids"].shape[1] :], skip_special_tokens=True)
        phrases = (it.strip(" .") for it in re.split(r"[;,\n]", said))
        return Answer([it for it in phrases if it and it.lower() in entity.abstract.lower()])

    return lambda batch: [*map(answer, batch)]


def copula_rule(name: str) -> Contender:
    """The nouns after the first sentence's main "be", alone and with their modifiers. Only that sentence is parsed."""
    import spacy

    from kpce_ray.languages.text import is_empty_head, sentences

    parser = spacy.load(name, exclude=["ner"])

    def phrases(noun):
        if is_empty_head(noun.text):
            for inner in (it for word in noun.rights if word.lower_ == "of" for it in word.rights):
                yield from phrases(inner)
        elif noun.pos_ in ("NOUN", "PROPN"):
            starts = (it.left_edge.i for it in noun.lefts if it.dep_ in ("amod", "compound", "nmod"))
            yield from (noun.doc[start : noun.i + 1].text for start in (noun.i, *starts))

    def answer(parsed) -> Answer:
        nouns = [it for it in parsed if it.dep_ == "attr" and it.head.lemma_ == "be" and it.head.dep_ == "ROOT"]
        return Answer([phrase for it in nouns for noun in (it, *it.conjuncts) for phrase in phrases(noun)])

    return lambda batch: [*map(answer, parser.pipe(it.abstract[: sentences(it.abstract)[0][1]] for it in batch))]


def linear_classifier(name: str, examples: int) -> Contender:
    """Embeddings as sentence-transformers makes them: the mean of 256 tokens, in batches of similar length."""
    import torch
    from sklearn.linear_model import LogisticRegression
    from transformers import AutoModel, AutoTokenizer

    tokenizer, encoder = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name).requires_grad_(False)

    def embedded(table: list[Entity]):
        vectors = torch.zeros(len(table), encoder.config.hidden_size)
        for places in torch.tensor([len(it.abstract) for it in table]).argsort().split(8):
            texts = [table[place].abstract for place in places]
            inputs = tokenizer(texts, padding=True, truncation=True, max_length=256, return_tensors="pt")
            vectors[places] = (encoder(**inputs).last_hidden_state * inputs["attention_mask"][..., None]).sum(1)
        return torch.nn.functional.normalize(vectors).numpy()

    typed = spread(entities("en-train", "concepts"), examples)
    places, classes = zip(*((place, it) for place, entity in enumerate(typed) for it in entity.concepts), strict=True)
    classifier = LogisticRegression(C=100).fit(embedded(typed)[[*places]], classes)
    return lambda batch: [Answer(best_class=it) for it in classifier.predict(embedded(batch))]


def spread(table: list, most: int) -> list:
    return table if len(table) <= most else [table[number * len(table) // most] for number in range(most)]


def measure(contender: Contender, sample: int) -> str:
    """The cells of a contender's row, from at most `sample` entities of each set."""

    def answers(name: str, folder: str) -> tuple[list[dict], list[Answer]]:
        table = spread(entities(name, folder), sample)
        found = [it for start in range(0, len(table), BATCH) for it in contender(table[start : start + BATCH])]
        return spread(rows(name, folder), sample), found

    timed = spread(entities("en-train", "concepts"), sample)
    [first] = contender(timed[:1])
    started = time.process_time()
    for start in range(0, len(timed), BATCH):
        contender(timed[start : start + BATCH])
    rate, f1, typed = len(timed) / (time.process_time() - started), "", ""
    if first.concepts is not None:
        gold, found = answers("en", "strict")
        score = runpy.run_path(str(SHARED / "bin" / "score-strict"))["score"]
        f1 = f"{score(gold, {row['id']: it.concepts for row, it in zip(gold, found, strict=True)})['f1']:.3f}"
    if first.best_class is not None:
        pairs = zip(*answers("en-judged", "concepts"), strict=True)
        marks = [it.best_class in row["concepts"] for row, it in pairs if row["concepts"]]
        typed = f"{sum(marks) / len(marks):.3f}"
    return f"{rate:.3g} | {f1} | {typed} | {ENTITIES / rate / 3600:,.0f}"


def row(title: str, sample: int, maker: Callable[..., Contender], *arguments: object, tree: Path = ROOT) -> None:
    """Measure a contender in a process of its own, with the kpce_ray that is in `tree`."""
    path = os.pathsep.join(filter(None, [str(tree), os.environ.get("PYTHONPATH")]))
    finished = subprocess.run(
        [sys.executable, __file__, "--measure", json.dumps([maker.__name__, sample, *arguments], default=str)],
        env=os.environ | dict.fromkeys(THREADS, "1") | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    if finished.returncode:
        sys.exit(finished.stderr)
    print(f"| {title} | {finished.stdout.splitlines()[-1]} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="A default English model.")
    parser.add_argument("--student", type=Path, help="Its student.")
    parser.add_argument("--released", type=Path, help="A model that release 0.4.0 trained. That release runs it.")
    parser.add_argument("--released-student", type=Path, help="A student that release 0.4.0 distilled.")
    parser.add_argument("--llm", default="HuggingFaceTB/SmolLM2-1.7B-Instruct", help="An empty name leaves it out.")
    parser.add_argument("--sample", type=int, default=600, help="The most entities that are read from each set.")
    parser.add_argument("--llm-sample", type=int, default=40, help="The same for the language model.")
    parser.add_argument("--examples", type=int, default=4000, help="The most that the linear classifier learns from.")
    parser.add_argument("--measure", type=json.loads, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.measure:
        maker, sample, *arguments = given.measure
        return print(measure(globals()[maker](*arguments), sample))
    print(f"One of {machine()}\n")
    print("| Method | Entities a second | F1 | Best class right | Core-hours for 6 million |\n|---|--:|--:|--:|--:|")
    if given.model:
        row("kpce-ray", given.sample, ours, given.model)
        row("kpce-ray with `complete.read_all=true`", given.sample, ours, given.model, True)
        row("The same encoder in a plain transformers loop", given.sample, plain_loop, given.model)
    if given.student:
        row("kpce-ray's student", given.sample, ours, given.student)
    old = {"Release 0.4.0": given.released, "Release 0.4.0's student": given.released_student}
    for title in filter(old.get, old):
        with tempfile.TemporaryDirectory() as scratch:
            archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE, "kpce_ray"])
            subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
            row(title, given.sample, released, old[title], tree=Path(scratch))
    row("Sentence embeddings and a linear classifier", given.sample, linear_classifier, EMBEDDER, given.examples)
    if has_parser := find_spec("spacy") and find_spec(PARSER):
        row("A spaCy parse and the copula rule", given.sample, copula_rule, PARSER)
    if given.llm:
        row(f"{given.llm}, prompted, on {given.llm_sample} entities", given.llm_sample, prompted, given.llm)
    if not has_parser:
        print(f"\nspaCy is left out, since it or {PARSER} is not installed.")


if __name__ == "__main__":
    main()
