"""What `import`, `link` and `export` print when they are done."""

from collections.abc import Iterator
from typing import Any

from kpce_ray.graph.export.quickstatements import LEFT_OUT
from kpce_ray.storage.files import Location
from kpce_ray.tables.sources import IMPORT_NOTES


def import_summary(out: Location, card: dict[str, Any]) -> Iterator[str]:
    profile, lengths = card["profile"], card["profile"]["characters"]
    yield f"Entities   {out}"
    yield f"  Read       {card['records']:,} records: {_listed(card['format'], 'of')}"
    described = ", with descriptions for lack of abstracts" if card["text"] == "description" else ""
    yield f"  Rows       {profile['rows']:,} in the language {card['chosen_language']}{described}"
    yield (
        f"  Lengths    median {lengths['median']:,} characters, 95% up to {lengths['p95']:,}, longest "
        f"{lengths['most']:,}; {profile['too_long']:,} past complete.max_chars"
    )
    yield f"  Concepts   {profile['with_concepts']:.0%} of rows have some, and {profile['stated']:.0%} state one"
    yield f"  Classes    {card['classes']:,}"
    yield f"  Training   {profile['usable']:.0%} usable, by a sample of {profile['sampled']:,}"
    if card["aside"]:
        reasons = ", ".join(f"{name}: {count:,}" for name, count in card["aside"].items())
        yield f"  Set aside  {reasons}; see {out / IMPORT_NOTES / 'aside'}"
    if card["language"]:
        yield f"  Left out   abstracts in other languages: {_listed(dict([*card['language'].items()][:8]), 'in')}"
    textless, unlabelled = card["without_text"], card["unlabelled_types"]
    if textless or unlabelled:
        yield f"  Unjoined   {textless:,} entities with types and no text, {unlabelled:,} types with no label"
    yield f"  Rejects    {card['rejects']:,}" + (f"; see {out / IMPORT_NOTES / 'rejects'}" if card["rejects"] else "")
    yield from (f"    {example}" for example in card["first_rejects"])


def link_summary(out: Location, card: dict[str, Any]) -> list[str]:
    matches = {name: card["match"].get(name, 0) for name in ("label", "alias", "head")}
    unlinked = card["edges"] - sum(matches.values())
    return [
        f"Links      {out / 'links'}",
        f"  Edges      {card['edges']:,}: {_listed(card['status'])}",
        f"  Linked     {_listed(matches, 'by')}, among {card['classes']:,} classes",
        f"  Unlinked   {unlinked:,}, of which {card['match'].get('ambiguous', 0):,} are ambiguous",
        f"  Nesting    {card['subclasses']:,} subclass edges",
        f"  Missing    {', '.join(card['top_candidates']) or 'no classes'}; see candidates.csv",
    ]


def export_summary(out: Location, counts: dict[str, Any], decisions: Location | None) -> Iterator[str]:
    yield f"Export     {out}"
    if "statements" in counts:
        yield "  Statements {statements:,}, from {accepted:,} accepted edges. Nothing was submitted.".format_map(counts)
        yield from (
            f"  Left out   {count:,} accepted edges: {LEFT_OUT[why]}" for why, count in counts["left_out"].items()
        )
    else:
        nested = f", and {counts['subclasses']:,} subclass edges between concepts" if "subclasses" in counts else ""
        yield f"  Edges      {counts['edges']:,}{nested}"
        if counts["edges"] and "relations" in counts:
            yield f"  Relations  {_listed(counts['relations'])}"
    if decisions:
        implying = f", and {counts['implying']:,} that would imply them" if counts.get("implying") else ""
        yield f"  Rejected   {counts['rejected']:,} left out{implying}, by {decisions}"
    else:
        yield "  Unreviewed `kpce review` has left no decisions on this graph"
    if counts.get("cancelled"):
        yield f"  Cancelled  {counts['cancelled']:,} left out, since they follow a word such as fake or proposed"
    if counts.get("proposals"):
        yield f"  Proposed   {counts['proposals']:,} subclass edges for your own classes await `kpce review`"
    if not counts["linked"]:
        yield "  Unlinked   `kpce link` matches concepts to the graph's classes"


def _listed(counts: dict[str, int], word: str = "") -> str:
    return ", ".join(" ".join(filter(None, [f"{count:,}", word, name])) for name, count in counts.items()) or "none"
