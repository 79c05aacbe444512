"""Language codes, and which languages the product knows."""

from functools import lru_cache

from kpce_ray.errors import KpceError

ENGLISH, CHINESE, JAPANESE, UNKNOWN = "en", "zh", "ja", "und"
NAMES = {"ar": "Arabic", "de": "German", ENGLISH: "English", "es": "Spanish", "fr": "French", JAPANESE: "Japanese"}
NAMES |= {"pt": "Portuguese", "ru": "Russian", CHINESE: "Chinese"}
_PLAIN_WORDS = "nan", "na", "yes", "all", "any"  # Each is also the code of some language.
_WIKIMEDIA = {"als": "gsw", "bat-smg": "sgs", "be-x-old": "be", "bh": "bho", "cbk-zam": "cbk", "eml": "egl"}
_WIKIMEDIA |= {"fiu-vro": "vro", "map-bms": "jv", "nrm": "nrf", "roa-rup": "rup", "roa-tara": "nap", "simple": ENGLISH}
_WIKIMEDIA |= {"zh-classical": "lzh", "zh-min-nan": "nan", "zh-yue": "yue"}
"""Wikimedia's own codes, which are no standard tags or stand for other languages there."""
MEASURED = frozenset({"ar", "de", ENGLISH, "es", "ru", CHINESE})
"""The languages for which docs/benchmarks.md gives the quality of extraction."""


@lru_cache(maxsize=2**10)
def language_code(tag: str) -> str | None:
    """The language of a tag such as "de-AT" or "deu", or None if the tag names none."""
    if (tag := tag.strip().lower()) in NAMES:
        return tag
    if own := _WIKIMEDIA.get(tag.replace("_", "-")):
        return own
    import langcodes

    if tag in _PLAIN_WORDS or len(tag) > 35 or not langcodes.tag_is_valid(tag):
        return None
    code = langcodes.standardize_tag(tag, macro=True).partition("-")[0]
    return None if code in (UNKNOWN, "mul", "mis", "zxx", "x") else code


def given_languages(setting: str, value: str | None) -> list[str]:
    """The codes in a setting's value, which separates them with commas."""
    codes = {tag: language_code(tag) for tag in (value.split(",") if value else ())}
    if wrong := [tag for tag, code in codes.items() if not code]:
        raise KpceError(f"Invalid setting {setting}: {wrong[0]!r:.40} is not a language's code, such as de or zh.")
    return [*dict.fromkeys(filter(None, codes.values()))]


def language_name(code: str) -> str:
    return NAMES.get(code, f"the language {code}")
