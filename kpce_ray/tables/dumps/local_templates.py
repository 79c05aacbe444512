"""What the commonest templates in the leads of other Wikipedias than the English one print.

A key is a pattern for a template's whole name in lower case. In a value, `{2|1}` is the second argument or else the
first, and `=convert` stands for what that English template prints. An empty value marks a note or a box.
"""

import re
from collections.abc import Callable
from typing import Any

_LANGUAGES = "en|fr|it|es|pt|nl|la|grc|el|ru|uk|pl|cs|sk|hu|tr|ar|fa|he|ja|ko|sv|da|no|fi|ro|bg|sr|hr|sl|de"


def _french_ordinal(call: Any) -> str:
    """A template such as {{XIXe siècle}} prints its own name."""
    return re.sub("^[ivx]+", lambda numeral: numeral[0].upper(), call.name)


def _italian_biography(call: Any) -> str:
    """{{Bio}} writes the whole first sentence about a person."""

    def joined(between: str, *parts: str) -> str:
        return between.join(filter(None, parts))

    def event(kind: str) -> str:
        place, day, year = (call[part + kind] for part in ("Luogo", "GiornoMese", "Anno"))
        return joined(", ", place, joined(" ", day, year))

    name = joined(" ", call["Titolo"], call["Nome"], call["Cognome"])
    opening = f"{name} ({joined(' – ', event('Nascita'), event('Morte'))})"
    if call["FineIncipit"]:
        return f"{opening} {call['FineIncipit'].rstrip('.')}."
    *others, last = [it for it in (call[f"Attività{number}"] for number in ("", 2, 3)) if it] or [""]
    kind = joined(" ", call["PreAttività"], joined(" e ", ", ".join(others), last))
    is_woman = call["Sesso"].upper() == "F"
    verb = "è" if not call["AnnoMorte"] else "è stata" if is_woman else "è stato"
    if is_woman:
        article = "un'" if re.match("[aeiou]", kind) else "una "
    else:
        article = "uno " if re.match("s[^aeiou]|[zx]|ps|gn", kind) else "un "
    more = call["PostNazionalità"].rstrip(".")
    said = joined(" ", article + kind, call["AttivitàAltre"], call["Nazionalità"])
    return f"{opening} {verb} {said}{' ' * more[:1].isalnum()}{more}."


LOCAL_RULES: dict[str, dict[str, str | Callable[[Any], str]]] = {
    "ar": {
        "بحاجة .*|عن|ميز|استخدامات أخرى|صندوق .*|بطاقة .*|ملا|للهامش": "",
        "إنج|إنجليزية|فرن|فرنسية|لات|ألم|إسب|روس|يون": "{1}",
        "لغة|اللغة|رمز لغة": "{2}",
        "وإو|وصلة إنترويكي": "{نص|عر|1}",
        "حول|تحويل": "=convert",
    },
    "de": {
        "begriffsklärungshinweis|dieser artikel|weiterleitungshinweis|anker|fn|ew[zd]|sortierung|coordinate": "",
        f"({_LANGUAGES})s(-\\w+)?|polytonisch|kapitälchen|formatzahl|zahl": "{1}",
        "höhe": "{1} m",
        "bruch": "=frac",
    },
    "es": {
        "cita requerida|otros usos|redirige aquí|ficha .*|referencias|harvsp|nota": "",
        "esd|versalitas?|año": "{1}",
        "siglo": "siglo {1}",
        "fecha": "{1}/{2}/{3}",
        "unidad|convertir": "=convert",
        "idioma": "{2}",
    },
    "fr": {
        ",|voir .*|ébauche|confusion|article .*|sources?|quand|lequel|note": "",
        "citation": "« {1} »",
        r"référence (nécessaire|souhaitée)|ref(nec|sou)|abréviation.*|abrd|souverain\w?|noble-?|petites capitales|pc"
        r"|grec ancien|latin": "{1}",
        "langue|en langue": "{texte|3|2}",
        "s-?|siècle": "{1}e siècle",
        "-s-?": "{1}e siècle av. J.-C.",
        r"(\d+|[ivx]+)(e|er|re)( siècle)?|e|er|re": _french_ordinal,
        "n°|numéro": "no {1}",
        "av jc": "{1} av. J.-C.",
        "japonais": "=nihongo",
        "msapi|api-.*": "=ipa",
    },
    "it": {
        "nota disambigua|nd|f|s|w|torna a": "",
        "bio": _italian_biography,
        "citazione necessaria|senza fonte|cn|ta|maiuscoletto|polytonic": "{1}",
        "m": "{1} {u|ul}",
        "converti": "=convert",
    },
    "ja": {
        r"要出典|efn2|refnest|otheruses\w*|出典の明記|混同|いつ|誰": "",
        "仮リンク": "{label|1}",
        "読み仮名.*|読み": "{1}（{2}）",
        f"ruby|ルビ|要出典範囲|.*フォント|{_LANGUAGES}": "{1}",
        "和暦|西暦": "{1}年",
        "生年月日と年齢": "{1}年{2}月{3}日",
        "(死亡年月日と没|没年月日と)年齢": "{4}年{5}月{6}日",
    },
    "ko": {
        "출처|다른 뜻.*|.* 정보": "",
        "llang": "{2}",
        "한자|임시링크|ruby": "{1}",
        "출생일.*|사망일.*": "{1}년 {2}월 {3}일",
    },
    "nl": {"zie ?ook|zie dp|bron\\??|feit|appendix": "", "taal": "{2}"},
    "pl": {
        "fakt|odn|u|inne znaczenia|przekierowanie|dopracować": "",
        "link-interwiki": "{tekst|pl|1}",
        r"j|(ang|niem|fr|łac|ros|gr|hiszp|wł)\.": "{1}",
        "w języku|k": "{2}",
    },
    "pt": {
        "carece de fontes.*|sem[ -]fontes|nota de rodapé|nre|ver desambig.*|info/.*": "",
        "dtlink|dni|dnibr|nascimento|morte|falecimento": "{1}/{2}/{3}",
        "pbpe2?|pepb2?": "{1} ou {2}",
        "fmtn|ilc": "{1}",
        "séc": "século {1}",
        "ac": "{1} a.C.",
        "dc": "{1} d.C.",
        "converter": "=convert",
        "japonês": "=nihongo",
    },
    "ru": {
        "(другие )?значения|однофамильцы|фио|переход|нет аи.*|нет источника|уточнить|ударение|карточка.*|ref-.*": "",
        "дата ?рождения|дата ?смерти|др|дс": "{1}.{2}.{3}",
        r"место ?рождения|место ?смерти|мр|мс|нп[35]?|не переведено [35]|iw": "{2|1}",
        "число|num|comment|comment2|s|razr|разрядка": "{1}",
        "-": " — ",
        "нихонго.*": "=nihongo",
    },
    "sv": {"kb|källa behövs|andra betydelser|olika betydelser|faktamall.*": "", "språk": "{2}"},
    "uk": {
        "інші значення|otheruses|однофамільці|джерело|немає джерел|картка.*|ref-.*": "",
        "дн|дс|дата ?народження|дата ?смерті": "{1}.{2}.{3}",
        "нп[35]?|не перекладено|iw": "{текст|2|треба|1}",
        "число|comment": "{1}",
    },
    "zh": {
        "来源请求|來源請求|notetag|refnest|otheruses.*": "",
        "bd": "{1}{2}－{3}{4}",
        "僻字|ruby|ruby-py": "{1}",
        "jpn": "{j|1}",
    },
}
