"""What the review page says of an edge, a type, a concept or a proposal. It hides scores, which sway verdicts."""

from dataclasses import dataclass

from kpce_ray.decisions.listing import Decided
from kpce_ray.graph.review.catalogue import VerdictEffect, counted
from kpce_ray.graph.review.class_names import shown_class
from kpce_ray.graph.review.questions import QueryRow
from kpce_ray.graph.review.sheets import proposal_names
from kpce_ray.outputs.tables import evidence


@dataclass(frozen=True, kw_only=True)
class Item:
    """A question. `yes` and `no` say what each answer will do, and `statement` names it once it is answered.

    `concept` and `linked` are what to search for to reach its concept and its class. `fixed` says why its class cannot
    be corrected, if that is so.
    """

    id: str
    statement: str
    question: str = ""
    evidence: tuple[str, str, str] = ("", "", "")
    yes: str = ""
    no: str = ""
    note: str = ""
    concept: str = ""
    linked: str = ""
    class_id: str | None = None
    class_text: str = ""
    fixed: str = "This has no class to correct."


def of_edge(edge: QueryRow, is_linked: bool, teaching: bool) -> Item:
    name, kind = edge["entity_name"] or edge["entity_id"], "type" if edge["type_id"] else "edge"
    claim = f"{'in the class' if edge['type_id'] else 'a'} “{edge['concept']}”"
    on_concept = edge["concept_verdict"]
    notes = {
        f"“{edge['concept']}” is already rejected for every entity. Only a Yes here keeps this one.": on_concept
        is False,
        f"“{edge['concept']}” is already accepted for every entity. A No here makes an exception.": on_concept,
        "You judged this for teaching. Answer again, and it counts in the audit.": edge["is_taught"] and not teaching,
    }
    return Item(
        id=edge["edge_id"],
        question=f"Is {name} {claim}?",
        statement=f"{name} is {claim}",
        evidence=evidence(edge),
        yes="teaches the next model that this is right." if teaching else f"accepts this {kind}{_confirming(edge)}.",
        no=("teaches it that this is wrong, and " * teaching)
        + f"keeps this {kind} out of exports, with any of this entity's that imply it.",
        note=" ".join(text for text, applies in notes.items() if applies),
        concept=edge["concept"],
        **_class_of(edge, is_linked, "Teaching leaves classes as they are." if teaching else None),
    )


def of_concept(concept: QueryRow, reach: VerdictEffect, is_linked: bool) -> Item:
    before, marked, after = evidence(concept)
    return Item(
        id=concept["concept_id"],
        question=f"Is “{concept['label']}” right for every entity that has it?",
        statement=f"“{concept['label']}” for every entity",
        evidence=(f"For example: {before.lstrip()}", marked, after),
        yes=f"accepts {reach.told(True)}" + " It confirms the class too." * bool(_confirming(concept)),
        no=f"rejects {reach.told(False)}",
        **_class_of(concept, is_linked, None),
    )


def of_proposal(proposal: QueryRow) -> Item:
    name, parent = proposal_names(proposal)
    return Item(
        id=proposal["subclass_id"],
        question=f"Is every “{name}” a “{parent}”?",
        statement=f"every “{name}” is a “{parent}”",
        evidence=(f"Found {counted(proposal['entities'], 'time')}, as in “", proposal["phrase"], "”."),
        yes="adds this subclass edge to exports, which gives your class a parent.",
        no="leaves your class where it is.",
        concept=proposal["phrase"],
        linked=name,
    )


def of_decided(decided: Decided, name: str | None) -> Item:
    return Item(id=decided.id, statement=decided.statement(name))


def _confirming(edge: QueryRow) -> str:
    return ", and confirms its class" if edge["class_id"] and edge["match"] != "id" else ""


def _class_of(edge: QueryRow, is_linked: bool, fixed: str | None) -> QueryRow:
    shown, about = shown_class(edge["class_id"], edge["class_label"]), edge["class_description"]
    text = f"It will be written as {'a kind of ' * (edge['match'] == 'head')}{shown}{f': {about}' if about else ''}"
    if edge["match"] == "id":
        fixed = "A predicted class cannot change."
    return {
        "linked": shown,
        "class_id": edge["class_id"],
        "class_text": "" if fixed and not shown else text if shown else "It is linked to no class." * is_linked,
        "fixed": fixed or ("" if is_linked else "Run `kpce link` to get classes."),
    }
