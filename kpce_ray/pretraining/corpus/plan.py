"""The inputs, wiki, language and tokenizer of a corpus, which are decided before any worker starts."""

from dataclasses import dataclass
from itertools import islice

import regex

from kpce_ray.config import Settings
from kpce_ray.errors import KpceError
from kpce_ray.languages.codes import ENGLISH
from kpce_ray.languages.text import is_chinese
from kpce_ray.nn import encoders
from kpce_ray.nn.base_encoder import BaseEncoder
from kpce_ray.nn.masked_language_model import check_pretrainable
from kpce_ray.nn.tokenizer import PlainTokenizer
from kpce_ray.pretraining.corpus.folder import CorpusManifest
from kpce_ray.pretraining.corpus.mentions import annotated_layout, linked_texts, wikis_language
from kpce_ray.storage.files import Location, fingerprint, in_parallel
from kpce_ray.tables.dumps import markup, pages, titles
from kpce_ray.tables.dumps.chunks import Chunk, InputFile, find_inputs
from kpce_ray.tables.dumps.forms import DumpFormat
from kpce_ray.tables.dumps.sql import SqlTable
from kpce_ray.tables.dumps.tally import Tally
from kpce_ray.tables.sources import packing_of

TEXT, TITLES = "text", "titles"

_SAMPLED_FILES, _SAMPLED_RECORDS = 5, 300
_SAMPLED_CHARS = 50_000  # Of each file.
_PASSAGE_CHARS = 400


@dataclass(frozen=True)
class CorpusPlan:
    texts: list[InputFile]
    titles: list[InputFile]
    wiki: str
    language: str
    encoder: encoders.Encoder
    tokenizer: str
    wikitext_languages: frozenset[str]
    settings: Settings

    @classmethod
    def of(cls, texts: list[Location], title_files: list[Location], settings: Settings) -> "CorpusPlan":
        """Read the start of the input to detect its wiki and language, and to report faults early."""
        corpus, encoding, name = settings.corpus, settings.input.encoding, settings.pretrain.encoder
        inputs = find_inputs(TEXT, texts, pages.FORMS, annotated_layout(corpus.min_score), encoding)
        sampled = inputs[:: -(-len(inputs) // _SAMPLED_FILES)]
        chunks = [chunk for file in sampled for chunk in islice(file.chunks(), 1)]
        wiki = corpus.wiki or next(filter(None, map(pages.wiki_of, chunks)), "")
        sample = [text for chunk in chunks for text in _opening(chunk, settings)]
        maps = find_inputs(TITLES, title_files, titles.FORMS, titles.title_layout(wiki), encoding)
        _check_titles(maps, chunks, wiki)

        chosen = encoders.Encoder(name) if name != "auto" else encoders.default_encoder(sample or ["the"])
        base = BaseEncoder.of(chosen, None)
        check_pretrainable(base.local(), chosen.name, corpus.max_tokens)
        tokenizer = PlainTokenizer(encoders.load_tokenizer(base.local().name))
        encoders.check_readable(chosen.name, tokenizer, sample, "pretrain.encoder")
        named = regex.fullmatch(r"([a-z]{2,3})wiki", wiki)
        language = "zh" if 2 * sum(map(is_chinese, sample)) > len(sample) else named[1] if named else "en"
        spoken = frozenset(wikis_language(chunk) for chunk in chunks if chunk.form == DumpFormat.MEDIAWIKI)
        return cls(inputs, maps, wiki, language, base.encoder, tokenizer.backend.to_str(), spoken, settings)

    def fingerprints(self) -> dict[str, str]:
        corpus, encoding = self.settings.corpus, self.settings.input.encoding
        algorithm = markup.LOCAL_ALGORITHM if self.wikitext_languages - {ENGLISH} else markup.ALGORITHM
        return {
            "input": fingerprint(in_parallel(InputFile.stamp, [*self.texts, *self.titles])),
            "linking": fingerprint(corpus.as_dict("link_repeats", "min_score", "wiki") | {"encoding": encoding}),
            "rows": fingerprint([self.encoder.as_stored(), self.tokenizer, corpus.max_tokens]),
        } | (algorithm if self.wikitext_languages else {})

    def manifest(self, tally: Tally) -> CorpusManifest:
        """Return the contents of `corpus.json`. Raise an error if no mention is linked to an entity."""
        counts = tally.counts
        if not counts["mentions"]:
            raise KpceError(
                f"None of {counts['texts']:,} texts has a mention. WikiExtractor keeps links only with --links, and "
                f"{counts['low_scores']:,} annotations are under corpus.min_score."
            )
        if not counts["identified"]:
            raise KpceError(
                f"--titles gives an id for none of {counts['mentions']:,} mentions. Check that it covers the text's "
                f"wiki (corpus.wiki, taken to be {self.wiki!r}), and that page_props comes with the page table."
            )
        encoder, size = self.encoder.as_stored(), self.settings.corpus.max_tokens
        return CorpusManifest(
            encoder=encoder, max_tokens=size, wiki=self.wiki, language=self.language, **tally.report()
        )


def _check_titles(maps: list[InputFile], texts: list[Chunk], wiki: str) -> None:
    """Refuse files for --titles that are of the wrong kind, or that can give no link of a wiki's text an id."""
    starts = [chunk for file in maps[:_SAMPLED_FILES] for chunk in islice(file.chunks(_SAMPLED_RECORDS), 1)]
    for chunk in starts:
        titles.page_facts(chunk, wiki)
    is_all_seen = 0 < len(maps) <= _SAMPLED_FILES and all(packing_of(it.source.name) is not None for it in maps)
    if is_all_seen and all(it.form in pages.FORMS for it in texts) and not any(map(_gives_ids, starts)):
        raise KpceError(
            "The files of --titles give titles and redirects, but no ids. "
            f"Add {wiki or 'enwiki'}-latest-page_props.sql.gz, Wikidata's JSON dump, or a table of ids and titles."
        )


def _gives_ids(chunk: Chunk) -> bool:
    if chunk.form == DumpFormat.SQL:
        return SqlTable.of(chunk.source, chunk.head).name == "page_props"
    return chunk.form != DumpFormat.MEDIAWIKI


def _opening(chunk: Chunk, settings: Settings) -> list[str]:
    """A chunk's first texts. Short ones are joined, since a caption full of names does not show its language."""
    no_titles = titles.Titles.of(titles.resolve(titles.PAGE_FACTS.empty_table(), False), False)
    passages, chars = [""], 0
    for linked in linked_texts(chunk, no_titles, settings.corpus):
        if len(passages[-1]) >= _PASSAGE_CHARS:
            passages.append("")
        passages[-1] = f"{passages[-1]} {linked.text[:1000]}".strip()
        if (chars := chars + len(linked.text)) > _SAMPLED_CHARS:
            break
    return [passage for passage in passages if passage]
