"""Support for Chinese, in simplified or traditional characters."""

import regex

from kpce_ray.languages.grammar import Grammar
from kpce_ray.languages.language import Language

_DOUBTFUL = regex.compile(r"假|伪|偽|仿|疑似|所[谓謂]|[拟擬]建|[规規][划劃]中|[虚虛][构構拟擬]|玩具|人造|副$|前$")
_CANCELLING = "假", "伪", "偽", "仿", "疑似", "所谓", "所謂", "拟建", "擬建", "规划中", "規劃中"


class Chinese(Language):
    def grammar(self, text: str, subject: str) -> Grammar:
        from kpce_ray.languages.chinese_grammar import ChineseGrammar  # Only Chinese text needs its dictionary.

        return ChineseGrammar(text, subject)

    def words(self, text: str) -> list[str]:
        import rjieba

        return rjieba.cut(text)

    def singular(self, concept: str) -> str:
        return concept

    def heads(self, concept: str) -> list[str]:
        return [concept[cut:] for cut in range(1, len(concept)) if not _DOUBTFUL.search(concept[:cut])]

    def cancelling(self) -> str:
        return "|".join(_CANCELLING)

    def cancels(self, before: str, after: str) -> bool:
        return before.removesuffix("的").endswith(_CANCELLING)
