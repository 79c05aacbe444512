"""What the triples of RDFS, OWL and SKOS say, as statements. Each is read alone, so a file may be cut anywhere."""

from collections.abc import Iterator

from pyoxigraph import BlankNode, Literal, NamedNode, Quad

from kpce_ray.tables.dumps.rdf import RDF_TYPE, RDFS
from kpce_ray.tables.dumps.rdfxml import RDF
from kpce_ray.tables.dumps.statements import Field, Statement
from kpce_ray.tables.dumps.wikidata import ANY_LANGUAGE
from kpce_ray.tables.ontologies.addresses import OBO, id_of, local_name, obo_address

DBPEDIA = "http://dbpedia.org/ontology/"
OWL, SKOS = "http://www.w3.org/2002/07/owl#", "http://www.w3.org/2004/02/skos/core#"
_OBO_IN_OWL, _DC_TERMS = "http://www.geneontology.org/formats/oboInOwl#", "http://purl.org/dc/terms/"
LABEL, COMMENT, SUBCLASS, CLASS = f"{RDFS}label", f"{RDFS}comment", f"{RDFS}subClassOf", f"{OWL}Class"
SYNONYM, ALT_ID = f"{_OBO_IN_OWL}hasExactSynonym", f"{_OBO_IN_OWL}hasAlternativeId"
DEFINITION, REPLACED_BY, DEPRECATED = f"{OBO}IAO_0000115", f"{OBO}IAO_0100001", f"{OWL}deprecated"

_DESCRIPTIONS = "http://schema.org/", "https://schema.org/", _DC_TERMS, "http://purl.org/dc/elements/1.1/"
_TEXTS = {
    f"{DBPEDIA}abstract": (Field.ABSTRACT, 0),
    "http://dbpedia.org/property/abstract": (Field.ABSTRACT, 0),
    COMMENT: (Field.ABSTRACT, -1),
    DEFINITION: (Field.DEFINITION, 2),
    f"{SKOS}definition": (Field.DEFINITION, 1),
    **{f"{space}description": (Field.DESCRIPTION, 0) for space in _DESCRIPTIONS},
    LABEL: (Field.LABEL, 0),
    f"{SKOS}prefLabel": (Field.LABEL, -1),
    f"{SKOS}altLabel": (Field.ALIAS, 0),
    SYNONYM: (Field.ALIAS, 0),
}
_IDS = {ALT_ID: Field.FORMER, REPLACED_BY: Field.REPLACED, f"{_DC_TERMS}isReplacedBy": Field.REPLACED}
_PARENTS, _NARROWER = (SUBCLASS, f"{SKOS}broader"), f"{SKOS}narrower"
# These lead from a class, through blank nodes, to the members of an intersection. A restriction or a union is an end.
_STEPS = SUBCLASS, f"{OWL}equivalentClass", f"{OWL}intersectionOf", f"{RDF}first", f"{RDF}rest"
PREDICATES = frozenset([*_TEXTS, *_IDS, *_PARENTS, *_STEPS, _NARROWER, RDF_TYPE, DEPRECATED])

_TERM_TYPES = CLASS, f"{RDFS}Class", f"{SKOS}Concept", f"{OWL}DeprecatedClass"
_NO_TERMS = {f"{OWL}{kind}Property": "property" for kind in ("Object", "Datatype", "Annotation")}
_NO_TERMS |= {f"{RDF}Property": "property", f"{OWL}Ontology": "ontology", f"{SKOS}ConceptScheme": "ontology"}
_BUILT_IN = RDF, RDFS, OWL, SKOS, _OBO_IN_OWL, "http://wikiba.se/", "http://www.wikidata.org/prop/"
NO_TYPES = *_BUILT_IN, "http://www.w3.org/", "http://schema.org/Dataset", "http://schema.org/Article"


def of_triple(triple: Quad, file: str) -> Iterator[Statement]:
    """A triple's statements. `file` tells its blank nodes from those of other files."""
    subject, predicate, value = triple.subject, triple.predicate.value, triple.object
    if isinstance(subject, NamedNode) and isinstance(value, Literal):
        yield from of_text(subject.value, predicate, value.value, value.language)
    elif isinstance(subject, NamedNode) and isinstance(value, NamedNode):
        yield from of_link(subject.value, predicate, value.value)
    elif predicate in _STEPS:
        ends = [f"{it} {file}" if isinstance(it, BlankNode) else _named(it) for it in (subject, value)]
        if all(ends):
            yield Statement(ends[0], Field.STEP, ends[1])
        if isinstance(subject, NamedNode) and predicate == SUBCLASS:
            yield from _term(subject.value)


def of_text(address: str, predicate: str, text: str, language: str | None = None) -> Iterator[Statement]:
    subject, text = id_of(address), text.strip()
    if predicate in _TEXTS and text:
        field, rank = _TEXTS[predicate]
        if field == Field.ABSTRACT and address.startswith(DBPEDIA):
            field = Field.DESCRIPTION
        if field in (Field.LABEL, Field.DEFINITION):  # One with no tag ranks below one in the chosen language.
            language = language or ANY_LANGUAGE
        yield Statement(subject, field, text, language, rank)
        if predicate == COMMENT and subject != address and address.startswith(OBO):
            yield Statement(address, Field.MERGED, subject)  # Imports of format 2 have this entity by its address.
    elif predicate in _IDS and text:
        yield Statement(subject, _IDS[predicate], id_of(text))
    elif predicate == DEPRECATED and text.lower() in ("true", "1"):
        yield Statement(subject, Field.OBSOLETE, "yes")


def of_link(address: str, predicate: str, target: str) -> Iterator[Statement]:
    subject = id_of(address)
    # DBpedia repeats each of its classes in several other vocabularies.
    is_own = target.startswith(DBPEDIA) or not address.startswith(DBPEDIA)
    if predicate == _NARROWER:
        yield from _term(address)
        yield from of_link(target, SUBCLASS, address)
    elif predicate in _IDS:
        yield Statement(subject, _IDS[predicate], id_of(target))
    elif predicate in _PARENTS:
        yield from _term(address)
        if is_own and not target.startswith(_BUILT_IN) and not address.startswith(_BUILT_IN):
            yield Statement(subject, Field.PARENT, id_of(target))
    elif predicate == RDF_TYPE:
        if target in _TERM_TYPES:
            yield from _term(address)
        elif target in _NO_TERMS:
            yield Statement(subject, Field.NO_TERM, _NO_TERMS[target])
        elif is_own and not target.startswith(NO_TYPES):
            yield Statement(subject, Field.TYPE, id_of(target))
    if target in (f"{OWL}DeprecatedClass", f"{_OBO_IN_OWL}ObsoleteClass"):
        yield Statement(subject, Field.OBSOLETE, "yes")


def _term(address: str) -> Iterator[Statement]:
    subject = id_of(address)
    if address.startswith(_BUILT_IN):
        yield Statement(subject, Field.NO_TERM, "built-in class")
        return
    yield Statement(subject, Field.TERM, local_name(address) or subject)
    if subject != address and address.startswith(OBO) and not obo_address(subject):
        yield Statement(address, Field.MERGED, subject)  # Only this tells an export how to expand a private prefix.


def _named(node: object) -> str:
    return id_of(node.value) if isinstance(node, NamedNode) and not node.value.startswith(_BUILT_IN) else ""
