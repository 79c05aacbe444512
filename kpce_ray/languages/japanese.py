"""Support for Japanese, which has no spaces between its words."""

import regex

from kpce_ray.languages.language import Language
from kpce_ray.languages.syntax import alternatives

_MAX_CHARS = 60
# With no dictionary, a word surely begins only after the particle の, or where the script changes. One kanji after
# katakana is often a suffix, as in フランス語教師, so only a pair of them counts.
_WORD_START = regex.compile(
    r"(?<=[\p{Han}\p{Katakana}ー\p{Latin}]{2}の)(?=[\p{Han}\p{Katakana}\p{Latin}])"
    r"|(?<=[\p{Katakana}ー\p{Latin}])(?=\p{Han}{2}(?!\p{Han}))"
    r"|(?<=[\p{Han}\p{Latin}])(?=\p{Katakana}[\p{Katakana}ー]{2})|(?<=[\p{Han}\p{Katakana}ー])(?=\p{Latin}{3})"
)


class Japanese(Language):
    def words(self, text: str) -> list[str]:
        """The runs of one script, but for hiragana, which mostly writes endings and particles."""
        return regex.findall(r"\p{Han}+|[\p{Katakana}ー]+|\p{Latin}+", text.lower())

    def heads(self, concept: str) -> list[str]:
        needed = regex.compile(alternatives(f"{self.syntax.cancelling} {self.syntax.doubtful}"))
        first = (
            found.start() if (found := needed.search(concept[:-1])) and found.end() < len(concept) - 1 else _MAX_CHARS
        )
        cuts = (it.start() for it in _WORD_START.finditer(concept[:_MAX_CHARS]))
        return [concept[cut:] for cut in cuts if cut <= first and not needed.search(concept[:cut])]

    def cancels(self, before: str, after: str) -> bool:
        return bool(regex.search(f"(?:{self.cancelling()})の?$", before))
