"""Chinese wikitext mixes two scripts, and has rules for showing it in either. This gives the simplified one."""

import re
from collections.abc import Callable
from functools import cache

_RULE = re.compile(r"-\{([^{}]*+)\}-")
_FLAGS = re.compile(r"\s*([\w; -]{0,40})\|")
_VARIANT = re.compile(r"(?:^|;|=>)\s*+(zh(?:-\w+)?)\s*:([^;]*)")
_HIDDEN = {"H", "T", "-", "D", "N"}
_SIMPLIFIED = "zh-hans", "zh-cn", "zh-sg", "zh-my"


def in_one_script(text: str, is_chinese: bool) -> str:
    """Apply rules such as -{zh-hans:软件; zh-hant:軟體}-. In a Chinese page, also convert the text between them."""
    convert = _converter() if is_chinese else str
    return "".join(_shown(part) if place % 2 else convert(part) for place, part in enumerate(_RULE.split(text)))


def _shown(rule: str) -> str:
    if flags := _FLAGS.match(rule):
        if _HIDDEN.intersection(flag.strip() for flag in flags[1].split(";")):
            return ""
        rule = rule[flags.end() :]
    if not (variants := {name: words.strip() for name, words in _VARIANT.findall(rule)}):
        return rule
    return next((variants[it] for it in _SIMPLIFIED if it in variants), None) or _converter()(
        next(iter(variants.values()))
    )


@cache
def _converter() -> Callable[[str], str]:
    from opencc import OpenCC

    return OpenCC("t2s").convert
