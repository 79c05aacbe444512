"""Reads text whose mentions are linked to entities, by a wiki's own links or by an entity linker's annotations."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import regex

from kpce_ray.config import CorpusSettings
from kpce_ray.languages.codes import ENGLISH
from kpce_ray.languages.text import RUN
from kpce_ray.pretraining.corpus.packing import LinkedMention
from kpce_ray.records import Reject
from kpce_ray.tables.dumps import markup
from kpce_ray.tables.dumps.chunks import Chunk
from kpce_ray.tables.dumps.forms import DumpFormat
from kpce_ray.tables.dumps.pages import language_in, pages, title_key
from kpce_ray.tables.dumps.scripts import in_one_script
from kpce_ray.tables.dumps.statements import main_language
from kpce_ray.tables.dumps.titles import Titles
from kpce_ray.tables.dumps.wikidata import is_item, json_of, short_id
from kpce_ray.tables.fields import Layout, as_text, filled, reject
from kpce_ray.tables.lines import Line

_MAX_REPEAT_CHARS = 100


@dataclass
class LinkedText:
    text: str
    mentions: list[LinkedMention]
    source: str
    line: int
    rejects: list[Reject] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)


def wikis_language(chunk: Chunk) -> str:
    return main_language(language_in(chunk) or ENGLISH)


def linked_texts(chunk: Chunk, titles: Titles, settings: CorpusSettings) -> Iterator[LinkedText]:
    namespaces, is_chinese = markup.Namespaces.of(chunk.head, wikis_language(chunk)), "<dbname>zhwiki<" in chunk.head

    def articles(line: Line) -> Iterator[LinkedText]:
        for page in pages(chunk, line):
            if page.target is not None:
                continue
            if chunk.form == DumpFormat.MEDIAWIKI:
                text, links = markup.from_wikitext(markup.with_title(page.text, page.title), namespaces, is_chinese)
            else:
                text, links = markup.from_html(page.text)
            subject, *entities = titles.entities([page.title, *(link.title for link in links)])
            mentions = [
                LinkedMention(link.start, link.end, entity) for link, entity in zip(links, entities, strict=True)
            ]
            name = in_one_script(regex.sub(r" \([^()]*\)$", "", page.title), is_chinese)
            more = repeats(text, mentions, {name: subject}) if settings.link_repeats else []  # No page links to itself.
            counts = Counter(links=len(mentions), repeats=len(more))
            yield LinkedText(text, sorted(mentions + more, key=_span), chunk.source, page.line, counts=counts)

    for linked in chunk.parse(articles):
        if chunk.form == DumpFormat.TABLE and titles.with_ids:  # Many linkers answer with a title.
            found = titles.entities([title_key(mention.entity or "") for mention in linked.mentions])
            linked.mentions = [
                mention if is_item(mention.entity or "") else mention._replace(entity=entity)
                for mention, entity in zip(linked.mentions, found, strict=True)
            ]
        yield linked


def repeats(text: str, links: list[LinkedMention], known: Mapping[str, str | None]) -> list[LinkedMention]:
    """Find unlinked repeats of linked names, as wikis link a name only once. Each gets the latest link's entity."""
    entities: dict[str, str | None] = {}
    lengths: dict[str, set[int]] = defaultdict(set)

    def learn(words: str, entity: str | None) -> None:
        if 1 < len(words) <= _MAX_REPEAT_CHARS and (first := RUN.match(words)) and any(map(str.isalpha, words)):
            entities[words] = entity
            lengths[first[0]].add(len(words))

    for words, entity in known.items():
        learn(words, entity)
    runs = list(RUN.finditer(text))
    inner = {offset for run in runs for offset in range(run.start() + 1, run.end())}
    found, waiting, taken = [], links[::-1], 0
    for run in runs:
        start = run.start()
        while waiting and waiting[-1].start <= start:
            link = waiting.pop()
            learn(text[link.start : link.end], link.entity)
            taken = link.end
        if start >= taken and run[0] in lengths:
            limit = waiting[-1].start if waiting else len(text)
            for end in sorted((start + length for length in lengths[run[0]]), reverse=True):
                if end <= limit and end not in inner and text[start:end] in entities:
                    found.append(LinkedMention(start, end, entities[text[start:end]]))
                    taken = end
                    break
    return found


def annotated_layout(min_score: float) -> Layout[LinkedText]:
    return Layout({"text": ("text",), "mentions": ("mentions",)}, ("text", "mentions"), partial(_annotated, min_score))


def _annotated(min_score: float, values: Mapping[str, Any], source: str, line: int) -> LinkedText:
    linked = LinkedText(as_text("text", values.get("text")) or "", [], source, line)
    given = values.get("mentions") or []
    if isinstance(given, str | bytes):  # CSV holds the list as JSON.
        given = json_of(as_text("mentions", given) or "")
    if not isinstance(given, list):
        raise ValueError("mentions is not a list")
    best: dict[tuple[int, int], tuple[float, LinkedMention]] = {}
    for fields in given:
        try:
            score, mention = _annotation(fields, linked.text)
        except ValueError as error:
            linked.rejects.append(reject(source, line, str(error), repr(fields)))
            continue
        if score < min_score:
            linked.counts["low_scores"] += 1
        elif _span(mention) not in best or score > best[_span(mention)][0]:
            best[_span(mention)] = score, mention
    linked.mentions = [best[span][1] for span in sorted(best)]
    linked.counts["annotations"] = len(given)
    return linked


def _annotation(fields: Any, text: str) -> tuple[float, LinkedMention]:
    try:
        start, end = (int(str(fields[key]).removesuffix(".0")) for key in ("start", "end"))
        score = math.inf if fields.get("score") is None else float(fields["score"])
    except (KeyError, TypeError, ValueError):
        raise ValueError("a mention needs whole numbers as its start and end, and a number as any score") from None
    if not 0 <= start < end <= len(text):
        raise ValueError(f"a mention runs from {start} to {end} in a text of {len(text)} characters")
    if fields.get("text") not in (None, text[start:end]):
        raise ValueError("a mention's offsets do not give its text; they must count code points")
    entity = str(fields["entity"]) if isinstance(fields.get("entity"), int) else fields.get("entity")
    return score, LinkedMention(start, end, short_id(filled("entity", {"entity": entity})))


def _span(mention: LinkedMention) -> tuple[int, int]:
    return mention.start, mention.end
