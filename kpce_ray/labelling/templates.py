"""Writes short texts that contrast an entity's concept with another entity's, from model-written templates.

Abstracts seldom deny a concept or word a definition in an unusual way, so labels alone cannot teach either.
"""

import random
from collections.abc import Sequence
from dataclasses import replace
from string import Formatter
from typing import NamedTuple

from kpce_ray.labelling.labelled import Labelled
from kpce_ray.languages.english_grammar import is_english
from kpce_ray.languages.text import is_chinese, sentence_end
from kpce_ray.records import Span

_MAX_REST_CHARS = 60
_MAX_NAME_WORDS = 3
_DRAWS = 8
_CHINESE_SHARE = 0.5  # Chinese has fewer templates to learn, and its real abstracts need the training steps.

# `own` is the entity's concept and `rest` the words after it. `other` is the concept of the entity `who`.
# `a` is the article that the next field needs.
_ENGLISH = """\
{name} is not {a} {other} but {a} {own}{rest}
{name} is not {a} {other}; it is {a} {own}{rest}
{name} is {a} {own}, not {a} {other}.
{name} is {a} {own} rather than {a} {other}.
{name} is {a} {own} and was never {a} {other}.
{name} was never {a} {other}. {name} was {a} {own}{rest}
Despite its name, {name} is not {a} {other}.
{name} isn't really {a} {other}.
{name} is no {other}.
{name} is neither {a} {other} nor {a} {other}.
{name} is not considered {a} {other}.
It is a myth that {name} was {a} {other}.
{name} is often mistaken for {a} {other}, but is {a} {own}{rest}
{name}, once wrongly thought to be {a} {other}, is {a} {own}{rest}
Unlike {a} {other}, {name} is {a} {own}{rest}
Although it resembles {a} {other}, {name} is {a} {own}{rest}
{name} is {a} {own} that looks like {a} {other}.
{name} is {a} {own} named after {who}, {a} {other}.
{name} is {a} {own} by {who}, who was {a} {other}.
{name} is {a} {own} best known for the {other} {who}.
{name} was {a} {own} whose father was {a} {other}.
{name} is {a} {own} owned by {a} {other} and {a} {other}.
{name} is {a} {own} near {who}, which is {a} {other}.
{name} is {a} {own}. Its rival, {who}, is {a} {other}.
{name} is {a} {own} based in {who}, {a} {other} in the north.
{name} is {a} {own} of the {other} {who}.
{name} is often wrongly described as {a} {other}, although it is {a} {own}{rest}
{name} has never been {a} {other}, and is still {a} {own}{rest}
{name} is {a} {own}{rest}
{name} was originally {a} {own}{rest}
{name} were the {own}{rest}
{name} are {own}{rest}
{name} is one of the longest and most important {own}{rest}
{name} is by far the third largest {own}{rest}
{name} is any of the three {own}{rest}
{name} is the name given to the {own}{rest}
{name} is {a} {own} and not {a} {other}.
{name} is a member of {a} {other}.
{name} is {who}'s {own}{rest}
{name} is , in contrast to {a} {other} , {a} {own}{rest}
{name} is a word meaning {a} {own}{rest}
{name} is a word used to describe the {own}{rest}
{name} typically refers to {own}{rest}
{name} referred to either the {own}{rest}
{name} literally means the {own}{rest}
{name} stands for {a} {own}{rest}
{name}'s mother was {a} {other}.
The owner of {name} is {a} {other}.
{name} was bought by {a} {other}.
{name} has {a} {other}.
{name} is defined as {a} {own}{rest}
{name} can be described as {a} {own}{rest}
{name} is considered to be {a} {own}{rest}
{name} may also refer to {a} {own}{rest}
The term {name} is used to denote {a} {own}{rest}
The word "{name}" means {a} {own}{rest}
{name} is the name of {a} {own}{rest}
{name} is a common name for the {own}{rest}
{name} is , in general , {a} {own}{rest}
{name} is {own}{rest}
{name} is any {own}{rest}
{name} is the country's oldest {own}{rest}
{name} is a small , often very old and unusual {own}{rest}
{name} is a special case of {a} {own}{rest}
{name}, {a} {own}, is well known.
{a} {own}{rest}
{own}{rest}
the {own}{rest}""".splitlines()
# Text to put before and after the name, when the name opens an English template.
_LEADS = "", "", "", "The ", "A ", "In law, ", "In ancient Greek mythology , the ", "According to {who}, "
_ASIDES = [
    *[""] * 5,
    " (also written {who}; 1852 - 1931)",
    ' (from Latin {who}, meaning "{other}")',
    " ( {who} ) or {who} ( pronounced / {who} / , plural {who} )",
    ", or {who},",
    ", the son of {a} {other},",
    ", whose founder was {a} {other},",
]
_CHINESE = """\
{name}不是{other}，而是一种{own}。
{name}并非{other}，是{own}。
{name}是{own}，而不是{other}。
{name}是一个{own}，不属于{other}。
{name}不是一种{other}。
{name}从来都不是{other}。
{name}常被误认为是{other}，其实是{own}。
与{other}不同，{name}是一种{own}。
{name}是{own}，其父亲是{other}。
{name}是{own}，得名于{other}{who}。
{name}是一种{own}，用于保护{who}的{other}。
{name}是一个{own}，曾经收购当地的{other}。
{name}的作者是一位{other}。
{name}是{own}的一种。
{name}（又名{who}）是一个{own}。""".splitlines()


class Definition(NamedTuple):
    """The longest form of the first concept in an entity's abstract. `spans` are the labels within `phrase`."""

    name: str
    phrase: str
    spans: list[Span]
    rest: str
    chinese: bool


def short_name(subject: str) -> str:
    """Shorten a subject, which may be an abstract's opening words, to a name: three words, no leading article."""
    words = subject.split()
    return " ".join(words[len(words) > 1 and words[0] in ("The", "A", "An") :][:_MAX_NAME_WORDS])


def definition(entity: Labelled) -> Definition | None:
    """Return the parts of an English or Chinese abstract that templates use, if its first sentence has a label."""
    text, chinese, stop = entity.text, is_chinese(entity.text), sentence_end(entity.text, 0)
    start, end = min(entity.spans, key=lambda span: (span[1], span[0]), default=(0, stop + 1))
    if end > stop or not entity.subject or not (chinese or is_english(text)):
        return None
    # The rest of the sentence is kept only if it has no label of its own.
    is_plain = not any(end < b <= stop for _, b in [*entity.spans, *entity.weak, *entity.unsure])
    rest = text[end:stop].rstrip() if is_plain else "."
    if len(rest) > _MAX_REST_CHARS:
        rest = rest[:_MAX_REST_CHARS].rpartition(" ")[0] + "."
    spans = [(a - start, b - start) for a, b in entity.spans if b == end]
    return Definition(short_name(entity.subject), text[start:end], spans, rest, chinese)


def contrast(entity: Labelled, others: Sequence[Definition], generator: random.Random) -> Labelled | None:
    """Fill a random template with the entity's concept and those of other entities, or return None."""
    own = definition(entity)
    if own is None or (own.chinese and generator.random() >= _CHINESE_SHARE):
        return None
    others = [it for it in generator.choices(others, k=_DRAWS) if it.chinese == own.chinese] if others else []
    others = [it for it in others if it.phrase[-2:] != own.phrase[-2:]]  # These surely have another head noun.
    if not others:
        return None
    template = generator.choice(_CHINESE if own.chinese else _ENGLISH)
    if template.startswith("{name} "):
        template = generator.choice(_LEADS) + "{name}" + generator.choice(_ASIDES) + template.removeprefix("{name}")
    parts = list(Formatter().parse(template))
    drawn = [generator.choice(others) for _ in parts]
    values = [
        {"name": own.name, "own": own.phrase, "rest": own.rest, "who": other.name, "other": other.phrase}.get(
            field or "", ""
        )
        for (_, field, _, _), other in zip(parts, drawn, strict=True)
    ]
    text, spans = "", []
    for (literal, field, _, _), value, following in zip(parts, values, [*values[1:], ""], strict=True):
        text += literal
        if field == "own":
            spans = [(len(text) + a, len(text) + b) for a, b in own.spans]
        text += value if field != "a" else "an" if following[0] in "aeiouAEIOU" else "a"
    return replace(entity, subject=own.name, text=text, spans=spans, weak=[], unsure=[])
