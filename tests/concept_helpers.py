import random
from dataclasses import asdict
from types import SimpleNamespace

import pyarrow as pa
import torch
from helpers import write_jsonl
from transformers import AutoConfig, AutoModelForMaskedLM, AutoTokenizer

import kpce_ray
from kpce_ray.config import CorpusSettings
from kpce_ray.nn.encoders import ENGLISH
from kpce_ray.pretraining.corpus.mentions import annotated_layout, linked_texts
from kpce_ray.storage.files import write_bytes
from kpce_ray.tables.dumps import pages, titles
from kpce_ray.tables.dumps.chunks import find_inputs

DOINGS = {"river": "flows into the sea", "poet": "wrote many verses", "city": "has a new mayor"}


def tiny_encoder(folder, family="bert", loader=AutoModelForMaskedLM):
    """Random weights, with the default English vocabulary."""
    tokenizer = AutoTokenizer.from_pretrained(ENGLISH.name)
    shape = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "pad_token_id": 0}
    shape |= {"hidden_dim" if family == "distilbert" else "intermediate_size": 32}
    torch.manual_seed(0)
    loader.from_config(AutoConfig.for_model(family, vocab_size=len(tokenizer), **shape)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def concept_job(out, *overrides, **options):
    """ConcEPT's three functions on one folder. Each gives its manifest's fields."""
    options["settings"] = overrides
    return SimpleNamespace(
        corpus=lambda texts, **more: asdict(kpce_ray.build_corpus(texts, out, **more, **options).manifest),
        taxonomy=lambda *inputs, **more: asdict(kpce_ray.build_taxonomy(*inputs, out, **more, **options).manifest),
        pretrain=lambda *inputs: asdict(kpce_ray.pretrain(*inputs, out, **options).manifest),
    )


def chunks_of(file, role="text", forms=pages.FORMS, layout=None):
    layout = layout or annotated_layout(0.3)
    return [chunk for found in find_inputs(role, [file], forms, layout, "utf-8-sig") for chunk in found.chunks()]


def link(file, *maps, wiki="enwiki", **settings):
    """A file's linked texts and rejects, without Ray."""
    layout = titles.title_layout(wiki)
    known = [chunk for chunk in chunks_of(file) if chunk.form in pages.FORMS]
    known += [chunk for given in maps for chunk in chunks_of(given, "titles", titles.FORMS, layout)]
    page_facts = pa.concat_tables(
        [titles.PAGE_FACTS.empty_table(), *(titles.page_facts(chunk, wiki) for chunk in known)]
    )
    found, chunks = titles.Titles.of(titles.resolve(page_facts, bool(maps)), bool(maps)), chunks_of(file)
    texts = [linked for chunk in chunks for linked in linked_texts(chunk, found, CorpusSettings(**settings))]
    return texts, [reject for chunk in chunks for reject in chunk.rejects]


def named(linked):
    return [(linked.text[start:end], entity) for start, end, entity in linked.mentions]


def page(title, text="", number=1, redirect=None, namespace=0):
    target = f'<redirect title="{redirect}" />' if redirect else ""
    return (
        f"<page>\n<title>{title}</title><ns>{namespace}</ns><id>{number}</id>{target}\n"
        f"<revision><id>9</id><text>{text}</text></revision>\n</page>\n"
    )


def write_wiki(file, *written, wiki="enwiki"):
    spaces = '<namespaces><namespace key="4">Project</namespace><namespace key="6">Datei</namespace></namespaces>'
    head = f"<mediawiki>\n<siteinfo><dbname>{wiki}</dbname>{spaces}</siteinfo>\n"
    write_bytes(file, f"{head}{''.join(written)}</mediawiki>\n".encode())
    return file


def write_world(folder, count=300):
    """Model-written templates in two files, and their isA table. Only its context tells an entity's concept."""
    generator, rows, edges = random.Random(0), [], ["entity,concept"]
    for number in range(count):
        concept, name = generator.choice(list(DOINGS)), " ".join(generator.sample("red old long black new".split(), 2))
        mention = {"start": 0, "end": len(name), "entity": f"e{number}"}
        rows.append({"text": f"{name} {DOINGS[concept]}.", "mentions": [mention]})
        edges += [f"e{number},{concept}"] if number % 10 else []
    for half in (0, 1):
        write_jsonl(folder / "text" / f"{half}.jsonl", rows[half::2])
    write_bytes(folder / "isa.csv", "\n".join(edges).encode())
    return folder / "text", folder / "isa.csv"


def write_sql(file, table, columns, rows, wiki="enwiki"):
    created = "".join(f"  `{column}` blob,\n" for column in columns.split())
    file.write_text(
        f"-- MariaDB dump\n-- Host: db    Database: {wiki}\nCREATE TABLE `{table}` (\n{created}  KEY `k` (`x`)\n);\n"
        f"INSERT INTO `{table}` VALUES {rows};\n"
    )
    return file
