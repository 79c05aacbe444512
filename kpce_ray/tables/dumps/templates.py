"""The words that a wiki's templates print. A dump's pages name their templates, and do not hold their output."""

import calendar
import re
from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias

from kpce_ray.languages.codes import ENGLISH
from kpce_ray.tables.dumps.local_templates import LOCAL_RULES
from kpce_ray.tables.dumps.wikis import words_of

DROPPED = "\x04"
"""Stands for a pronunciation or an age, until it is removed together with the words that go with it."""

Rule: TypeAlias = Callable[["Call"], str]

_BAR = re.compile(r"\[\[|\]\]|\|")
_NAMED = re.compile(r"([\w -]{1,40})=(.*)", re.DOTALL)
_NUMBER = re.compile(r"[-−+]?[\d.,]+(?:[+/]\d+){0,2}")
_RANGES = {"-": "–", "–": "–", "to(-)": " to ", "and(-)": " and ", "x": " × ", "+/-": " ± ", ",": ", "}
_RANGES |= {word: f" {word} " for word in ("to", "and", "or", "by", "×", "±")}
_UNITS = {"C": "°C", "F": "°F", "sqmi": "sq mi", "sqft": "sq ft", "sqkm": "km²", "cuft": "cu ft", "acre": "acres"}
_BODY_UNITS = "m", "cm", "ft", "in", "kg", "st", "lb"
_MAGNITUDES = {"e3": "thousand ", "e6": "million ", "e9": "billion "}
_CODE = re.compile(r"[a-z]{2,3}(-\w+)?|#\w+|\d+(%|px|em)|.*\.(ogg|wav|svg|png|jpe?g)")
_WITHIN_SENTENCE = re.compile(r"""(?:[\w,;:'\]] +|[(（“，、\u4e00-\u9fff]|\w[-–/]|[ (]")\Z""")
_AFTER_SENTENCE = re.compile(r"(?:\A|\n|(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!\b[A-Z][a-z]{2})(?<!Corp|Bros)\. ) *\Z")
_OPENS_SENTENCE = re.compile(r",? [a-z(]|[是（]")
_IN_ANY_SCRIPT = (
    re.compile(f"{_WITHIN_SENTENCE.pattern}|[ぁ-ヿ«]\\Z"),
    re.compile(f"{_OPENS_SENTENCE.pattern}|,? [à-ÿа-їء-ي—–]|[は은는]"),
)
_ARGUMENT = re.compile(r"\{([^{}]+)\}")


class Call:
    """A template's name and its arguments, numbered from 1 or named. One that is not given is empty."""

    def __init__(self, name: str, arguments: str) -> None:
        self.name, self._given, count = name, dict[str, str](), 0
        for argument in _split(arguments):
            if named := _NAMED.fullmatch(argument.lstrip()):
                self._given[named[1].strip()] = named[2].strip()
            else:
                self._given[str(count := count + 1)] = argument.strip()

    def __getitem__(self, key: int | str) -> str:
        return self._given.get(str(key), "")

    @property
    def values(self) -> list[str]:
        """The numbered arguments that are not empty."""
        return [value for key, value in self._given.items() if key.isdigit() and value]


def _split(arguments: str) -> list[str]:
    """Split at the bars that are not within a link."""
    parts, start, links = [], 0, 0
    for token in _BAR.finditer(arguments):
        if token[0] != "|":
            links = max(links + (1 if token[0] == "[[" else -1), 0)
        elif not links:
            parts.append(arguments[start : token.start()])
            start = token.end()
    return [*parts, arguments[start:]]


def _glossed(words: str, *glosses: str) -> str:
    words, *others = [it for it in (words, *glosses) if it] or [""]
    return f"{words} ({', '.join(others)})" if others else words


def _measure(call: Call) -> str:
    """A measure in the unit that it is given in, such as "5 to 7 km" or "6 ft 2 in"."""
    values, words, place = call.values, "", 0
    while place + 1 < len(values) and (place == 0 or _NUMBER.fullmatch(values[place])):
        number, unit = values[place : place + 2]
        if unit in _RANGES:
            words += number + _RANGES[unit]
        else:
            magnitude = _MAGNITUDES.get(unit[:2], "")
            unit = unit[2:] if magnitude else unit
            words += f"{number} {magnitude}{_UNITS.get(unit) or unit.replace('m2', 'm²').replace('m3', 'm³')} "
        place += 2
    suffix = values[-1] if call["adj"] == "mid" and len(values) > place + 1 and not values[-1].isdigit() else ""
    return f"{words.strip() or call[1]}{'' if suffix.startswith('-') else ' '}{suffix}".strip()


def _date(call: Call) -> str:
    year, month, day = (call[place].lstrip("0") for place in (1, 2, 3))
    months = {str(number): name for number, name in enumerate(calendar.month_name)}
    return " ".join(filter(None, (day, months.get(month, month), year)))


def _as_of(call: Call) -> str:
    words = "" if call["bare"] else "Since " if call["since"] else "As of "
    return call["alt"] or (words.lower() if call["lc"] else words) + _date(call)


def _ship(prefix: str, name: str, number: str, shown: str) -> str:
    return name if shown == "2" else f"{name} ({number})" if shown == "3" else f"{prefix} {name}"


def _fraction(call: Call) -> str:
    *whole, above, below = ["1"] * (2 - len(call.values)) + call.values
    return " ".join([*whole, f"{above}/{below}"])


def _value(call: Call) -> str:
    unit = call["u"] or call["ul"]
    return call[1] + (f"×10^{call['e']}" if call["e"] else "") + (f" {unit}" if unit else "")


def _place(call: Call) -> str:
    """Coordinates, unless they are shown only beside the page's title."""
    if call["display"] in ("title", "t") or len(values := [it for it in call.values if ":" not in it]) < 2:
        return ""
    halves = values[: len(values) // 2], values[len(values) // 2 :]
    return " ".join(
        "".join(it if it.isalpha() else it + sign for it, sign in zip(half, "°′″ ", strict=False)) for half in halves
    )


def _last(call: Call) -> str:
    return call["text"] or (call.values or [""])[-1]


def _text(words: str) -> Rule:
    return lambda _: words


def _after(words: str) -> Rule:
    return lambda call: f"{words}{call[1]}".strip()


def _guess(call: Call) -> str:
    """An unknown template's words: its figures and their unit, a linked or bold argument, or the first with words."""
    if len(values := call.values) > 1 and _NUMBER.fullmatch(values[0]) and values[1].isalpha():
        return f"{values[0]} {values[1]}"
    marked = [value for value in values if "[[" in value or "'''" in value]
    return [*marked, *(value for value in values if not _CODE.fullmatch(value)), *values[-1:], call["text"]][0]


def _guess_name(call: Call) -> str:
    return _guess(call) or call["name"] or call["label"] or call["title"]


# These are footnotes, notices and boxes, wherever they stand.
_SILENT = re.compile(
    r"(cite|citation|harv\w*|efn|ref|use|pp|infobox|wiktionary|commons|redirect|toc|expand|noteta|update)\b.*|sfn.*"
    r"|refn|r|rp|cn|fact|note|#.*|.*(needed|inline|box|-stub)|clarify|dubious|when|who|which|where|by whom|dead link"
    r"|failed verification|anchor|flagicon|flagdeco|about|for|main|see also|further|distinguish|other uses|hatnote"
    r"|short description|defaultsort|displaytitle|in lang|\w+ icon"
)
# Each pattern is matched against the whole name in lower case, and the first that matches applies.
_RULES: dict[str, Rule] = {
    r"ipa.*|.*-ipa|respell|pron(unc.*|ounced?|-.*)?|audio.*|listen|lautschrift|api|prononciation|afi|мфа": _text(
        DROPPED
    ),
    r"age( in .*)?": _text(DROPPED),  # It depends on the day on which the page is read.
    r"convert|cvt|unité|nombre": _measure,
    r"height|weight": lambda call: " ".join(f"{call[it]} {it}" for it in _BODY_UNITS if call[it]) or _guess(call),
    r"as of|asof": _as_of,
    r"(birth|death|start|end|film|release)[ -]date.*|bda|dts": _date,
    r"date( de naissance| de décès|-)?": lambda call: " ".join(call.values[:3]),
    r"oldstyledate.*": lambda call: f"{call[1]} {call[2]}",
    r"coord": _place,
    r"s?frac|fraction": _fraction,
    r"val": _value,
    r"e|10\^": _after("×10^"),
    r"chem2?|nuclide": lambda call: "".join(call.values),
    r"nihongo\d?": lambda call: _glossed(call[1], call[2], call[3]),
    r"zh|zh-\w+|lang-zh|chinese|korean|cjkv": lambda call: ", ".join(
        filter(None, (call[key] for key in (1, "c", "s", "t", "hangul", "hanja", "p", "rr")))
    ),
    r"lang-.+": lambda call: call["text"] or call[1],
    r"langx?|rtl-lang|wikt-lang|script|native name": lambda call: call["text"] or call[2],
    r"transl|transliteration|tlit|(font ?)?colou?r|resize|font|wikt|w|linktext": _last,
    r"ill|illm|interlanguage link.*|lien": lambda call: call["lt"] or call["texte"] or call["fr"] or call[1],
    r"(link-\w+|le|lj|ilh)": lambda call: call[3] or call[1],
    r"tsl|translink": lambda call: call[4] or call[3] or call[2],
    r"no ?wrap|nobr|nobold|noitalics?|small|smaller|big|larger?|em|strong|sc|small ?caps|su[bp]|var|mvar|math|abbr"
    r"|tooltip|vanchor|visible anchor|not a typo|proper name|flag|flagu|flagcountry|formatnum|nq|code|mono|keypress"
    r"|script/.+|lc|uc": lambda call: call[1],
    r"sic|as written": lambda call: call[1] + call[2],
    r"sortname": lambda call: f"{call[1]} {call[2]}",
    r"gloss": lambda call: f"&#39;{call[1]}&#39;",
    r"angbr|angle bracket": lambda call: f"⟨{call[1]}⟩",
    r"hlist|ubl|unbulleted list|enum": lambda call: ", ".join(call.values),
    r"sclass[2-]*": lambda call: f"{call[1]}-class" + ("" if call[3] in ("4", "5") else f" {call[2]}"),
    r"ship": lambda call: _ship(call[1], call[2], call[3], call[4]).strip(),
    r"hm[acn]?z?s|hmt|us(s|ns|cgc|at)|sms|rms|rfa|ins|[msp]s|mv": lambda call: _ship(
        call.name.upper(), call[1], call[2], call[3]
    ),
    r"circa|c\.|ca\.?": _after("c. "),
    r"floruit|fl\.?": _after("fl. "),
    r"n[ée]e": _after("née "),
    r"aka|a\.k\.a\.": _after("also known as "),
    r"lit\.?|literal translation|literally": _after("lit. "),
    r"reign|r\.": lambda call: f"r. {call[1]}–{call[2]}",
    r"us\$|usd|us dollar": _after("US$"),
    r"gbp|£": _after("£"),
    r"eur|euro|€": _after("€"),
    r"isbn": _after("ISBN "),
    r"bce?|ce|ad": lambda call: f"{call[1]} {call.name.upper()}",
    r"[ne]n? ?dash|–": _text("–"),
    r"e?m ?dash|—": _text("—"),
    r"snds?|spnd|spaced (en |n)?dash|dash": _text(" – "),
    r"nbsp|spaces?|thinsp|br|break": _text(" "),
    r"·|dot|middot|•": _text(" · "),
    r"'|`": _text("&#39;"),
    r"'s": _text("&#39;s"),
    r"=": _text("&#61;"),
    r"!": _text("&#124;"),
    r"pi": _text("π"),
}
_MATCHERS = [(re.compile(pattern).fullmatch, rule) for pattern, rule in _RULES.items()]
_NAME_END = re.compile("[|:]")
_NOTHING = _text("")


@lru_cache(maxsize=2**14)
def _rule(name: str, language: str) -> Rule | None:
    for pattern, local in LOCAL_RULES.get(language, {}).items():
        if re.fullmatch(pattern, name):
            return local if callable(local) else _written(local)
    if _SILENT.fullmatch(name):
        return _NOTHING
    return next((rule for matches, rule in _MATCHERS if matches(name)), None)


def _written(rule: str) -> Rule | None:
    """The rule that a value of LOCAL_RULES describes."""

    def filled(call: Call) -> str:
        return _ARGUMENT.sub(lambda keys: next(filter(None, (call[key] for key in keys[1].split("|"))), ""), rule)

    return _rule(rule[1:], ENGLISH) if rule.startswith("=") else filled if rule else _NOTHING


def printed(template: str, before: str, after: str, language: str = ENGLISH) -> str:
    """The wikitext that a template prints. `template` is what its braces enclose, and the next two are text beside it.

    An unknown template prints words only where a sentence needs them. Elsewhere it is a box, a notice or a footnote.
    """
    template, (within, opening) = template.lstrip().removeprefix("Template:"), (_WITHIN_SENTENCE, _OPENS_SENTENCE)
    if language != ENGLISH:
        within, opening = _IN_ANY_SCRIPT
        if (prefix := words_of(language).template) and template[: len(prefix) + 1].lower() == f"{prefix}:":
            template = template[len(prefix) + 1 :]
    name, arguments = [*_NAME_END.split(template, 1), ""][:2]
    name = " ".join(name[:100].replace("_", " ").lower().split())
    if (rule := _rule(name, language)) is _NOTHING:
        return ""
    opens = _AFTER_SENTENCE.search(before[-10:]) and opening.match(after)
    is_emphasised = before.endswith("''") and not before[-6:].rstrip("'")[-1:].isalnum() and after.startswith("''")
    rule = rule or (_guess_name if opens or is_emphasised else _guess if within.search(before[-10:]) else None)
    return rule(Call(name, arguments)) if rule else ""
