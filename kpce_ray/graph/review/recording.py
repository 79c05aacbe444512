"""Turns a reviewer's answer about a row into decisions, alike for the page and for sheets."""

from kpce_ray.decisions.store import FOR_TEACHING, Decisions, is_for_teaching
from kpce_ray.errors import KpceError
from kpce_ray.graph.review.questions import QueryRow, own_decision
from kpce_ray.outputs.finished import FinishedOutput


def run_of(output: FinishedOutput, of_types: bool) -> str:
    """The run under which verdicts are stored. Another threshold brings other, broader types, so it is another run."""
    return f"{output.run} at {output.type_threshold}" if of_types else output.run


def record_verdict(decisions: Decisions, output: FinishedOutput, edge: QueryRow, right: bool, teaching: bool) -> None:
    """Set the verdict on an edge or a type. Teaching does not take an edge's earlier verdict out of the audit."""
    earlier = own_decision(decisions, edge)
    run = run_of(output, bool(edge["type_id"]))
    if teaching:
        run = earlier.run if earlier and not is_for_teaching(earlier) else run + FOR_TEACHING
    if edge["type_id"]:
        decisions.set_type(edge["entity_id"], edge["type_id"], edge["concept"], right, run)
    else:
        decisions.set_edge(edge["entity_id"], edge["concept"], right, run)


def record_class(decisions: Decisions, output: FinishedOutput, edge: QueryRow, class_id: str | None) -> None:
    """Record the class that a person saw or chose. A type that has its class's id can take no other."""
    if edge["match"] != "id":
        decisions.set_edge_link(edge["entity_id"], edge["concept"], class_id, output.run)
    elif class_id != edge["class_id"]:
        raise KpceError(f"The type {edge['concept']!r:.80} cannot take another class. If it is wrong, reject it.")
