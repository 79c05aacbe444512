"""One invented, model-written ontology, as OBO and as Turtle."""

from pyoxigraph import RdfFormat, parse, serialize

from kpce_ray.storage.files import write_bytes

OBO, ZOO = "http://purl.obolibrary.org/obo/", "http://zoo.example/terms#"
PREFIXES = f"""@prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix skos: <http://www.w3.org/2004/02/skos/core#> .
@prefix in: <http://www.geneontology.org/formats/oboInOwl#> .
@prefix obo: <{OBO}> .
@prefix : <{ZOO}> .
"""
BIRDS_OBO = rf"""format-version: 1.2
idspace: zoo {ZOO} "The zoo's own terms"
import: other.obo

[Term]
id: zoo:Animal
is_a: owl:Thing

[Term]
id: BRD:1
name: bird ! a remark
alt_id: BRD:10
def: "An animal with \"feathers\"." [ISBN 0, url:http://zoo.example/a b] {{source=me}}
comment: Check this.
synonym: "fowl" EXACT []
synonym: "flier" RELATED []
synonym: "beast" []
private_tag: anything
is_a: zoo:Animal {{source="x"}} ! animal

[Term]
name: tarn gull {{grey}} form
id: BRD:2
def: "A bird that is a scavenger of tarns."
exact_synonym: "tarnie" []
intersection_of: BRD:1
intersection_of: lives_in BRD:5
relationship: lives_in BRD:5

[Term]
id: BRD:3
name: obsolete avian
def: "An old name." []
is_obsolete: true
replaced_by: BRD:1

[Term]
id: BRD:4
name: obsolete roc
is_obsolete: true

[Term]
id: BRD:5
name: tarn
is_a: ENVO:00000020

[Term]
id: BRD:6
name: scavenger
is_a: BRD:3

[Instance]
id: zoo:pip
name: Pip
def: "Pip is a gull." []
instance_of: BRD:2

[Typedef]
id: lives_in
name: lives in
def: "Has as its home." []
"""
BIRDS_TURTLE = rf"""{PREFIXES}
: a owl:Ontology ; rdfs:comment "Some birds." ; owl:imports <other.owl> .
:lives_in a owl:ObjectProperty ; obo:IAO_0000115 "Has as its home." .
:Animal a owl:Class ; rdfs:subClassOf owl:Thing .
obo:BRD_1 a owl:Class ; # The commonest class.
  rdfs:label "bird"@en, "Vogel"@de ; in:hasAlternativeId "BRD:10" ; rdfs:subClassOf :Animal ;
  obo:IAO_0000115 "An animal with \"feathers\"." ; rdfs:comment "Check this." ;
  in:hasExactSynonym "fowl" ; in:hasRelatedSynonym "flier" .
obo:BRD_2 a owl:Class ; rdfs:label "tarn gull {{grey}} form" ; in:hasExactSynonym "tarnie" ;
  obo:IAO_0000115 "A bird that is a scavenger of tarns." ;
  rdfs:subClassOf [ a owl:Restriction ; owl:onProperty :lives_in ; owl:someValuesFrom obo:BRD_5 ],
    [ owl:unionOf ( obo:BRD_5 obo:BRD_6 ) ] ;
  owl:equivalentClass [ a owl:Class ; owl:intersectionOf (
    [ a owl:Restriction ; owl:onProperty :lives_in ; owl:someValuesFrom obo:BRD_5 ] obo:BRD_1 ) ] .
obo:BRD_3 a owl:Class ; rdfs:label "obsolete avian" ; obo:IAO_0000115 "An old name." ;
  owl:deprecated true ; obo:IAO_0100001 obo:BRD_1 .
obo:BRD_4 a owl:Class ; rdfs:label "obsolete roc" ; owl:deprecated true .
obo:BRD_5 a owl:Class ; rdfs:label "tarn" ; rdfs:subClassOf obo:ENVO_00000020 .
obo:ENVO_00000020 a owl:Class .
obo:BRD_6 a owl:Class ; rdfs:label "scavenger" ; rdfs:subClassOf obo:BRD_3 .
:pip a owl:NamedIndividual, obo:BRD_2 ; rdfs:label "Pip" ; obo:IAO_0000115 "Pip is a gull." .
"""


def put(file, content):
    write_bytes(file, content.encode() if isinstance(content, str) else content)
    return file


def birds(folder, suffix):
    """Write the ontology in the format that a suffix names."""
    triples = parse(BIRDS_TURTLE, RdfFormat.TURTLE, base_iri=ZOO)
    form = RdfFormat.N_TRIPLES if suffix == "nt" else RdfFormat.RDF_XML
    content = {"obo": BIRDS_OBO, "ttl": BIRDS_TURTLE}.get(suffix) or serialize(triples, format=form)
    return put(folder / f"birds.{suffix}", content)
