"""What a command prints when it is done."""

from collections.abc import Iterator
from datetime import timedelta
from statistics import fmean
from textwrap import wrap
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kpce_ray import FinishedOutput, TrainedModel
    from kpce_ray.completion.estimate import Estimate
    from kpce_ray.concept_head.expectation import Expectation
    from kpce_ray.extraction.card import Card, SkimReport, TopicReport
    from kpce_ray.labelling.stored import LabelsManifest
    from kpce_ray.outputs.report.judgment import Judgment
    from kpce_ray.storage.manifests import Stored

_SAMPLED_ENTITIES = 5
_WIDTH = 120
_INDENT = " " * 13
_TYPE_CHANGES = {"types_added": "added", "types_removed": "removed", "types_kept": "kept for entities with no text"}
_SOURCES = {"pattern_phrases": "from patterns", "seed": "seed rows"}
_UNUSED_CONCEPTS = {
    "concepts_not_in_text": "not in the abstract",
    "concepts_only_as_modifier": "only modifying another word",
    "concepts_in_passing": "outside a definition",
    "concepts_too_vague": "too vague",
}
_STATUSES = {
    "ok": "with concepts",
    "no_concepts": "with none",
    "no_text": "without text",
    "truncated": "truncated",
    "unreadable_text": "in a language that the model cannot read",
}


def of_model(model: "TrainedModel") -> list[str]:
    folder, card, topics, report = model.folder, model.manifest, model.topics, model.manifest.training
    counts, validation = report["counts"], report["validation"]
    tuned = "set" if report["settings"]["extractor"]["threshold"] else "tuned" if validation["entities"] else "untuned"
    narrowed = f", with {share:.0%} of its inner units" if (share := validation.get("inner_share")) else ""
    return [
        f"Model      {folder}",
        f"  Encoder    {card.encoder} ({validation['cpu_precision']} on CPUs{narrowed})",
        f"  Entities   {counts['training']:,} trained on, {counts['validation']:,} held out, "
        f"{counts['unlabelled']:,} with no label, {counts['unreadable']:,} in another language, "
        f"of {report['input']['entities']:,} read ({report['input']['rejects']:,} rejects)",
        f"  Labels     {counts.get('concepts_found', 0):,} from the graph"
        + _details(counts, _SOURCES | {"taught": f"abstracts read by {report.get('labelled_by')}"}, ", ")
        + _details(counts, _UNUSED_CONCEPTS, "; unused: ")
        + _details(counts, {"corrected": "entities corrected by decisions"}, "; "),
        f"  Topics     {len(topics)}: {' | '.join(topics[:6])}{' | ...' if len(topics) > 6 else ''}"
        + _agreement(report.get("topics")),
        f"  Threshold  {card.threshold:g} ({tuned}; F1 {validation['f1']:.2f} against the labels of "
        f"{validation['entities']:,} held-out entities)",
        *_concept_head(card),
        *_skimming(report.get("skimming")),
    ]


def _skimming(reports: "dict[str, SkimReport] | None") -> list[str]:
    if not reports:
        return []
    passed, recall = fmean(it["passed"] for it in reports.values()), fmean(it["recall"] for it in reports.values())
    return [
        f"  Skimming   After a definition, it reads {passed:.0%} of the text and finds {recall:.0%} of the concepts "
        "there. To read everything, set complete.read_all=true."
    ]


def of_labels(labels: "Stored[LabelsManifest]") -> list[str]:
    found = labels.manifest
    return [
        f"Labels     {labels.folder}",
        f"  Teacher    {found.teacher}",
        f"  Entities   {found.labelled:,} labelled, {found.entities - found.labelled:,} with no usable answer",
        f"  Concepts   {found.concepts:,}",
    ]


def _agreement(report: "TopicReport | None") -> str:
    if not report or not report["named"]:
        return ""
    return (
        f" ({report['named'] / report['entities']:.0%} of held-out entities get one, and "
        f"{report['agree'] / report['named']:.0%} of those agree with the graph; the rest get 'other')"
    )


def _concept_head(card: "Card") -> list[str]:
    from kpce_ray.concept_head.expectation import NO_TYPES, expected_at

    report = card.training.get("types", {})
    if card.type_threshold is None:
        return [f"  Types      none: {report.get('reason', 'this model has no concept head')}"]
    judge = "the graph's" if report["judge"] == "graph" else "the teacher's"
    lines = [
        f"  Types      {report['classes']:,} classes, {report['classes_with_entities']:,} of them with entities; "
        f"the best class is {judge} for {report['best_right']:.0%} of {report['held_out']:,} held-out entities"
    ]
    if card.type_threshold < NO_TYPES:
        return [*lines, _expecting(expected_at(card.type_curve, card.type_threshold))]
    best = max((it.assured for it in card.type_curve), default=0)
    remedy = f"; --set types.precision={int(100 * best) / 100:g} would give some" if best >= 0.5 else ""
    return [*lines, f"{_INDENT}none is accepted: those do not assure a precision of {report['precision']:g}{remedy}"]


def _expecting(expected: "Expectation") -> str:
    return (
        f"{_INDENT}expect a precision of {expected.precision:.2f}, and a type for {expected.coverage:.0%} of the "
        f"entities that are like the typed ones (threshold {expected.threshold:g})"
    )


def of_student(student: "TrainedModel") -> list[str]:
    folder, card = student.folder, student.manifest
    report, validation = card.training, card.training["validation"]
    gate = report.get("gate")
    return [
        f"Student    {folder}",
        f"  Encoder    {report['layers']} of its teacher's {report['teacher_layers']} layers "
        f"({validation['cpu_precision']} on CPUs)",
        f"  Examples   {report['sentences']:,} passages from {report['entities']:,} abstracts, "
        f"in {report['steps'][0]:,} steps",
        *(
            [f"  Gate       passes {gate['passed']:.0%} of later sentences, and {gate['recall']:.0%} with a concept"]
            if gate
            else _skimming(report.get("skimming"))
        ),
        f"  Threshold  {card.threshold:g}; for {validation['entities']:,} held-out entities it finds "
        f"{validation['recall']:.1%} of its teacher's edges, and {validation['precision']:.1%} of its own are those",
        *_concept_head(card),
    ]


def of_estimate(found: "Estimate") -> list[str]:
    from rich.filesize import decimal

    return [
        f"Estimate   from {found.sampled:,} of {found.entities:,} entities ({found.rejects:,} rejects)",
        f"  Time       about {timedelta(seconds=round(found.seconds))}, at {found.rate:,.0f} entities a second "
        f"on {found.workers:,} {'GPU' if found.on_gpu else 'CPU'} workers",
        f"  Edges      about {found.edges:,}, of which {found.new_edges:,} are new to the graph",
        *([f"  Types      about {found.types:,}"] if found.types else []),
        f"  Size       about {decimal(found.bytes)} of output",
    ]


def of_output(output: "FinishedOutput") -> list[str]:
    out, counts, samples = output.folder, output.manifest.counts, output.some_new_edges(_SAMPLED_ENTITIES)
    judgment = output.judgment()
    return [
        f"Output     {out}",
        *_wrapped("Result", f"{judgment.lead} {judgment.share}"),
        *_problems(judgment),
        f"  Entities   {counts['entities']:,}" + _details(counts, _STATUSES, ": "),
        *_wrapped("Languages", ", ".join(f"{count:,} in {name}" for name, count in judgment.languages)),
        *([f"  On GPUs    {counts['on_gpus']:,} of them"] if "on_gpus" in counts else []),
        *_coverage(judgment),
        f"  Edges      {counts['edges']:,}, of which {counts['new_edges']:,} are new to the graph",
        *(_wrapped("", judgment.precision("edges")) if counts["new_edges"] else ()),
        *(f"    {name[:60]} is a: {', '.join(concepts[:6])}" for name, concepts in samples.items()),
        *(_types(judgment) if judgment.has_types else ()),
        *(_changes(output) if "added" in counts else ()),
        f"  Report     {output.report}",
        *_steps(judgment),
    ]


def _problems(judgment: "Judgment") -> Iterator[str]:
    for it in judgment.problems:
        yield from _wrapped("Problem" if it.is_serious else "Note", f"{it.what} {it.remedy}")
        if it.command:
            yield f"{_INDENT}{it.command}"


def _steps(judgment: "Judgment") -> Iterator[str]:
    for label, step in zip(["Next", "Then"], judgment.steps, strict=False):
        yield from _wrapped(label, step.purpose)
        yield f"{_INDENT}{step.command}"


def _coverage(judgment: "Judgment") -> Iterator[str]:
    from kpce_ray.outputs.report.judgment import percent

    if judgment.has_coverage:
        coverage, entities = judgment.findings.tally.coverage, judgment.manifest.counts["entities"]
        before, after = (percent(coverage[when], entities) for when in ("before", "after"))
        yield f"  Coverage   {before} of the entities had a concept or a class before, and {after} have one after"


def _types(judgment: "Judgment") -> list[str]:
    counts = judgment.manifest.counts
    return [
        f"  Types      {counts['types']:,} for {counts['typed']:,} entities, "
        f"of which {counts['new_types']:,} are new to the graph" + _details(counts, _TYPE_CHANGES, "; "),
        *(_wrapped("", judgment.precision("types")) if counts["types"] else ()),
    ]


def _wrapped(label: str, text: str) -> list[str]:
    first = f"  {label}".ljust(len(_INDENT))
    return wrap(
        text, _WIDTH, initial_indent=first, subsequent_indent=_INDENT, break_long_words=False, break_on_hyphens=False
    )


def _changes(output: "FinishedOutput") -> list[str]:
    counts = output.manifest.counts
    ran = f"the model ran on {counts['entities'] - counts.get('reused', 0):,} entities"
    is_derived = "previous" not in output.manifest.fingerprints
    return [
        f"  Refresh    {'written again' if is_derived else ran}, at the threshold {output.threshold:g}",
        f"  Changes    {counts['added']:,} edges added, {counts['removed']:,} removed, "
        f"{counts['kept']:,} kept for entities that now have no text",
    ]


def _details(counts: dict[str, int], meanings: dict[str, str], lead: str) -> str:
    parts = [f"{counts[key]:,} {meaning}" for key, meaning in meanings.items() if counts.get(key)]
    return lead + ", ".join(parts) if parts else ""
