"""What `import`, `review`, `calibrate`, `link` and `export` print when they are done."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kpce_ray import Linked
    from kpce_ray.graph.export.job import ExportSummary
    from kpce_ray.graph.review.calibration import Calibration
    from kpce_ray.graph.review.job import ReviewSummary
    from kpce_ray.importing.folder import ImportManifest
    from kpce_ray.storage.manifests import Stored


def of_import(imported: "Stored[ImportManifest]") -> Iterator[str]:
    from kpce_ray.tables.sources import IMPORT_NOTES

    out, found = imported.folder, imported.manifest
    profile, lengths = found.profile, found.profile["characters"]
    yield f"Entities   {out}"
    yield f"  Read       {found.records:,} records: {_listed(found.format, 'of')}"
    described = ", with descriptions for lack of abstracts" if found.text == "description" else ""
    yield f"  Rows       {profile['rows']:,} in the language {found.chosen_language}{described}"
    yield (
        f"  Lengths    median {lengths['median']:,} characters, 95% up to {lengths['p95']:,}, longest "
        f"{lengths['most']:,}; {profile['too_long']:,} past complete.max_chars"
    )
    yield f"  Concepts   {profile['with_concepts']:.0%} of rows have some, and {profile['stated']:.0%} state one"
    yield f"  Classes    {found.classes:,}"
    yield f"  Training   {profile['usable']:.0%} usable, by a sample of {profile['sampled']:,}"
    if found.aside:
        reasons = ", ".join(f"{name}: {count:,}" for name, count in found.aside.items())
        yield f"  Set aside  {reasons}; see {out / IMPORT_NOTES / 'aside'}"
    if found.language:
        yield f"  Left out   abstracts in other languages: {_listed(dict([*found.language.items()][:8]), 'in')}"
    textless, unlabelled = found.without_text, found.unlabelled_types
    if textless or unlabelled:
        yield f"  Unjoined   {textless:,} entities with types and no text, {unlabelled:,} types with no label"
    yield f"  Rejects    {found.rejects:,}" + (f"; see {out / IMPORT_NOTES / 'rejects'}" if found.rejects else "")
    yield from (f"    {example}" for example in found.first_rejects)


def of_links(linked: "Linked") -> list[str]:
    out, found = linked.output.folder, linked.manifest
    matches = {name: found.match.get(name, 0) for name in ("label", "alias", "head")}
    unlinked = found.edges - sum(matches.values())
    return [
        f"Links      {out / 'links'}",
        f"  Edges      {found.edges:,}: {_listed(found.status)}",
        f"  Linked     {_listed(matches, 'by')}, among {found.classes:,} classes",
        f"  Unlinked   {unlinked:,}, of which {found.match.get('ambiguous', 0):,} are ambiguous",
        *([_of_type_links(found.type_match)] if found.type_match else []),
        f"  Nesting    {found.subclasses:,} subclass edges",
        f"  Missing    {', '.join(found.top_candidates) or 'no classes'}; see candidates.csv",
    ]


def of_review_steps(review: "ReviewSummary") -> Iterator[str]:
    if review.taken:
        yield f"Took {review.taken:,} verdicts."
    yield from review.effects
    for file, rows in review.sheets.items():
        yield f"{file} has {rows:,} rows. Write yes or no under verdict, and give it back with --verdicts."


def of_review(review: "ReviewSummary", teach: bool) -> Iterator[str]:
    if review.decided:
        yield from (f"{it['id']}  {it['verdict']:5}  {it['statement']}" for it in review.decided.to_pylist())
        yield "To take one back, give its id to --undo."
    types = f", {review.decided_types:,} types" if review.precision.types or review.decided_types else ""
    decided = f"{review.decided_edges:,} edges{types} and {review.decided_concepts:,} concepts"
    yield from str(review.precision).splitlines()
    yield f"{review.decisions} holds decisions on {decided}."
    if teach:
        yield f"To learn from them, give `kpce train` the option --decisions {shlex.quote(str(review.decisions))}"


def of_levels(result: "Calibration", kind: str = "edges") -> tuple[str, list[str], list[list[str]]]:
    rows = [
        [
            f"{it.threshold:g}",
            f"{it.new_edges:,}",
            f"{it.reviews:,}",
            f"{it.precision:.3f}",
            f"{it.low:.3f} to {it.high:.3f}",
        ]
        for it in result.levels
    ]
    return "Thresholds tried", ["Threshold", f"New {kind}", "Reviews", "Precision", "Interval"], rows


def of_calibration(result: "Calibration", edges_now: int, kind: str = "edges") -> Iterator[str]:
    if level := result.chosen:
        setting = "complete.type_threshold" if kind == "types" else "complete.threshold"
        yield f"Threshold  {level.threshold:g}. A refresh keeps it. For other runs, set {setting}."
        yield f"Precision  {level.precision:.3f} ({level.low:.3f} to {level.high:.3f}) on new {kind}"
        yield f"           at least {result.target:g}, with {result.confidence:.1%} confidence"
        yield f"Yield      {level.new_edges:,} new {kind}, where the output has {edges_now:,}"


def of_export(export: "ExportSummary") -> Iterator[str]:
    from kpce_ray.graph.export.quickstatements import LEFT_OUT

    yield f"Export     {export.out}"
    if export.statements is not None:
        yield f"  Statements {export.statements:,}, from {export.accepted:,} accepted edges. Nothing was submitted."
        yield from (f"  Left out   {count:,} accepted edges: {LEFT_OUT[why]}" for why, count in export.left_out.items())
    else:
        nested = "" if export.subclasses is None else f", and {export.subclasses:,} subclass edges between concepts"
        yield f"  Edges      {export.edges:,}{nested}"
        if export.types:
            yield f"  Types      {export.types:,} of the edges are predicted, and not stated in the text"
        if export.relations:
            yield f"  Relations  {_listed(export.relations)}"
    if export.decisions:
        implying = f", and {export.implying:,} that would imply them" if export.implying else ""
        yield f"  Rejected   {export.rejected:,} left out{implying}, by {export.decisions}"
    else:
        yield "  Unreviewed `kpce review` has left no decisions on this graph"
    if export.cancelled:
        yield f"  Cancelled  {export.cancelled:,} left out, since they follow a word such as fake or proposed"
    if export.circular:
        yield f"  Circular   {export.circular:,} left out, since they would make a class a subclass of itself"
    if export.proposals:
        yield f"  Proposed   {export.proposals:,} subclass edges for your own classes await `kpce review`"
    if not export.linked:
        yield "  Unlinked   `kpce link` matches concepts to the graph's classes"


def _of_type_links(counts: dict[str, int]) -> str:
    linked = {name: count for name, count in counts.items() if name not in ("none", "ambiguous")}
    return f"  Types      {_listed(linked, 'by')}; {sum(counts.values()) - sum(linked.values()):,} unlinked"


def _listed(counts: dict[str, int], word: str = "") -> str:
    return ", ".join(" ".join(filter(None, [f"{count:,}", word, name])) for name, count in counts.items()) or "none"
