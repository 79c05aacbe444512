"""Hearst patterns and noun phrases for Chinese, in simplified or traditional characters."""

from collections.abc import Iterator

import regex
import rjieba

from kpce_ray.languages.grammar import Grammar, Phrase, Word
from kpce_ray.languages.text import WORD, sentences

_MEASURES = "个個种種款部本名位家所座首类類项項门門间間条條道支只篇张張套台艘味份场場处處颗顆株幅"
_VERB = r"是指|指的是|是|属于|屬於|现任|現任|为|為"
_OPENING = regex.compile(rf"(?<![认認成称稱作因名但于於就还還不并並非者])(?:{_VERB})")
_LATER = regex.compile(rf"(?:[它他她这這]|[该該本]\p{{Han}}{{1,3}}?)?[也又亦现現]?(?:{_VERB})")
# A clause such as "作者是…" gives an attribute's value, not what the entity is.
_ATTRIBUTE = regex.compile(r"(?:作者|前身|名|称|稱|原料|位置|类别|類別|网站|網站|面积|面積)$")
_CLAUSE = regex.compile(r"(?:[（(][^（()）]{0,200}[)）]|《[^《》]{0,100}》|[^，,。；;！？\n])+")
_MARKER = regex.compile(rf"的(?:一[{_MEASURES}])?|一[{_MEASURES}]|^[家个個款部]")
_TAIL = regex.compile(r"(?:之一|的一[种種]|[（(][^（()）]*[)）]|[\s.])+$")
_OPINIONS = {"著名", "知名", "优秀", "優秀", "主要", "重要", "常见", "常見", "最大", "唯一", "有趣", "好玩"}
_SUFFIXES = set("类類型性式级級系科属屬化")
_MAX_PHRASE_CHARS = 14


def _kind(word: str, tag: str) -> str:
    if not WORD.search(word):
        return "punctuation"
    if word in _SUFFIXES:
        return "suffix"
    if tag.startswith(("nr", "ns", "nt")):
        return "name"
    if tag[0] in "upcrd" and tag != "dg":
        return "function"
    return "noun" if tag[0] in "njl" or tag in ("vn", "an") else "modifier"


def _words(text: str) -> Iterator[Word]:
    start = 0
    for word, tag in rjieba.tag(text):
        kind, end = _kind(word, tag), start + len(word)
        # The dictionary holds compounds, such as 网络小说, whose head is a concept too.
        if kind == "noun" and len(word) >= 4 and (head := _compound_head(word)):
            yield Word(word[: -len(head)], start, end - len(head), "noun")
            yield Word(head, end - len(head), end, "noun")
        elif not word.isspace():
            yield Word(word, start, end, kind)
        start = end


def _compound_head(word: str) -> str | None:
    parts = rjieba.cut_for_search(word)
    return max((p for p in parts if word.endswith(p) and len(p) <= len(word) - 2), key=len, default=None)


class ChineseGrammar(Grammar):
    nesting = 2  # A concept that starts further left mostly starts within a name.

    def __init__(self, text: str, subject: str) -> None:
        super().__init__(text, subject, list(_words(text)))

    def definitions(self) -> Iterator[Phrase]:
        for number, (start, end) in enumerate(sentences(self.text)):
            awaiting = False
            for position, clause in enumerate(_CLAUSE.finditer(self.text, start, end)):
                opens = position == 0 and (number == 0 or clause[0].startswith(self.subject))
                verb = self._verb(clause[0]) if opens else _LATER.match(clause[0].lstrip())
                if verb is None and not awaiting:
                    continue
                skipped = 0 if opens else len(clause[0]) - len(clause[0].lstrip())
                begin = clause.start() + (verb.end() + skipped if verb else 0)
                phrase = self._final_phrase(begin, clause.end(), needs_marker=verb is None)
                # "是由某人执导，某人主演的电视剧" names its head a few clauses on.
                awaiting = phrase is None and (awaiting or self.text[begin : begin + 1] in ("由", "一"))
                if phrase:
                    yield phrase

    def _verb(self, clause: str) -> regex.Match[str] | None:
        bare = regex.sub(r"[（(][^（()）]*[)）]|《[^《》]*》", lambda match: "_" * len(match[0]), clause)
        verb = _OPENING.search(bare, len(self.subject) if clause.startswith(self.subject) else 0)
        before = bare[: verb.start()].removeprefix(self.subject) if verb else ""
        return None if _ATTRIBUTE.search(before) else verb

    def _final_phrase(self, start: int, end: int, needs_marker: bool) -> Phrase | None:
        """The noun phrase that closes a clause, after its last 的 or measure word."""
        body = _TAIL.sub("", self.text[start:end])
        markers = list(_MARKER.finditer(body))
        if needs_marker and not markers:
            return None
        indices = self.between(start + (markers[-1].end() if markers else 0), start + len(body))
        if not indices or self.kind(indices[-1]) != "noun" or self.is_empty(indices[-1]):
            return None
        phrase = self.phrase_around(indices[-1], indices[-1])
        if phrase.first > indices[0] and self.kind(phrase.first - 1) == "function":
            return None  # The object of a preposition, as in "是某人写的小说连载于某网站".
        return Phrase(max(phrase.first, indices[0]), indices[-1])

    def ends_phrase(self, index: int) -> bool:
        return self.kind(index + 1) not in ("noun", "suffix")

    def is_predicated(self, index: int) -> bool:
        return self.word(index + 1) in ("", "，", "。", "、", "；", ",", "之一")

    def phrase_around(self, first: int, last: int) -> Phrase:
        start = first
        while self.kind(start - 1) not in ("punctuation", "function") and not self._introduces(start - 1):
            start -= 1
        return Phrase(start, last)

    def _introduces(self, index: int) -> bool:
        word = self.word(index)
        return bool(regex.fullmatch(rf"是?一[{_MEASURES}]|[{_MEASURES}](?<![类類])|{_VERB}|[担擔曾]?任", word))

    def narrower_starts(self, phrase: Phrase) -> list[int]:
        if self.is_empty(phrase.last):
            return []
        end = self.words[phrase.last].end
        starts = [phrase.last]
        for index in range(phrase.last - 1, phrase.first - 1, -1):
            if self.word(index) in _OPINIONS or end - self.words[index].start > _MAX_PHRASE_CHARS:
                break
            if self.kind(index) != "suffix" and (len(self.word(index)) > 1 or index == phrase.first):
                starts.append(index)
        return starts
