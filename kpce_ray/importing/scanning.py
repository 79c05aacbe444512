"""Turns chunks of any format into the statements of one language."""

from collections import Counter
from collections.abc import Iterable

from kpce_ray.config import InputSettings
from kpce_ray.execution.scan import ChunkRows
from kpce_ray.importing import articles, graphs, tabular
from kpce_ray.records import Reject
from kpce_ray.storage.files import Location
from kpce_ray.tables.dumps import pages
from kpce_ray.tables.dumps.chunks import Chunk, InputFile, find_inputs
from kpce_ray.tables.dumps.forms import DumpFormat
from kpce_ray.tables.dumps.statements import STATEMENTS, Field, Statement, main_language, row_in
from kpce_ray.tables.dumps.tally import ASIDE, Tally
from kpce_ray.tables.ontologies.reading import from_obo, terms_language
from kpce_ray.tables.scratch import table_of

PEEKED_FILES, PEEKED_RECORDS = 20, 300


def find_dumps(paths: Iterable[Location], settings: InputSettings) -> list[InputFile]:
    return find_inputs("dump", paths, tuple(DumpFormat), tabular.table_layout(settings), settings.encoding)


def statements(chunk: Chunk, language: str, wikis: Iterable[str] = ()) -> Iterable[Statement]:
    """Parse a chunk of any format into statements. The result is not yet filtered by language."""
    match chunk.form:
        case form if form in pages.FORMS:
            return articles.from_pages(chunk, language)
        case DumpFormat.ENTERPRISE | DumpFormat.ENTERPRISE_INDENTED:
            return articles.from_enterprise(chunk)
        case DumpFormat.TRIPLES | DumpFormat.TURTLE | DumpFormat.RDF_XML:
            return graphs.from_rdf(chunk)
        case DumpFormat.OBO:
            return from_obo(chunk)
        case DumpFormat.WIKIDATA:
            return graphs.from_wikidata(chunk, language, wikis)
        case DumpFormat.SQL:
            return graphs.from_sql(chunk, language)
        case DumpFormat.CN_DBPEDIA:
            return chunk.parse(tabular.from_cn_dbpedia)
        case DumpFormat.KPCE:
            return chunk.parse(tabular.from_kpce)
    return (statement for row in chunk.records for statement in row)


def usual_language(dumps: list[InputFile]) -> str:
    """Return the language of most abstracts at the start of some files or, failing those, that of the definitions.

    English wins a tie, and is the default.
    """
    counts, definitions = Counter({"en": 0}), list[Statement]()
    for dump in dumps[:: len(dumps) // PEEKED_FILES + 1]:
        if chunk := next(dump.chunks(PEEKED_RECORDS), None):
            found = [*statements(chunk, "en")]
            counts.update(main_language(it.language) for it in found if it.field == Field.ABSTRACT and it.language)
            definitions += (it for it in found if it.field == Field.DEFINITION)
    return counts.most_common(1)[0][0] if counts.total() else terms_language(definitions, Field.DEFINITION) or "en"


def scan(chunk: Chunk, language: str, wikis: Iterable[str] = ()) -> ChunkRows:
    """A chunk's statements, and what it rejects or sets aside. `wikis` are those whose pages are being imported."""
    rows, aside, counts = [], [], Counter({f"format: {chunk.form}": chunk.count})
    for it in statements(chunk, language, wikis):
        if not (row := row_in(language, it, chunk.source)):
            counts[f"language: {main_language(it.language or '')}"] += it.field in (Field.ABSTRACT, Field.DEFINITION)
        elif it.field == Field.ASIDE:
            aside.append(Reject(chunk.source, it.line, it.value, it.subject))
        elif it.value:
            rows.append(row)
    return ChunkRows(table_of(rows, STATEMENTS), Tally(counts=+counts), {ASIDE: aside}).counting(chunk)
