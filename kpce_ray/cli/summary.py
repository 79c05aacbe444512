"""What a command prints when it is done."""

from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kpce_ray import FinishedOutput, TrainedModel
    from kpce_ray.completion.estimate import Estimate

_SAMPLED_ENTITIES = 5
_UNUSED_CONCEPTS = {
    "concepts_not_in_text": "not in the abstract",
    "concepts_only_as_modifier": "only modifying another word",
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
    counts, validation, accuracy = report["counts"], report["validation"], report["topic_accuracy"]
    tuned = "set" if report["settings"]["extractor"]["threshold"] else "tuned" if validation["entities"] else "untuned"
    return [
        f"Model      {folder}",
        f"  Encoder    {card.encoder} ({validation['cpu_precision']} on CPUs)",
        f"  Entities   {counts['training']:,} trained on, {counts['validation']:,} held out, "
        f"{counts['unlabelled']:,} with no label, {counts['unreadable']:,} in another language, "
        f"of {report['input']['entities']:,} read ({report['input']['rejects']:,} rejects)",
        f"  Labels     {counts['pattern_phrases']:,} from patterns, {counts.get('concepts_found', 0):,} from the graph"
        + _details(counts, _UNUSED_CONCEPTS, "; unused: ")
        + _details(counts, {"corrected": "entities corrected by decisions"}, "; "),
        f"  Topics     {len(topics)}: {' | '.join(topics[:6])}{' | ...' if len(topics) > 6 else ''}"
        + (f" ({accuracy:.0%} of held-out entities classified right)" if accuracy is not None else ""),
        f"  Threshold  {card.threshold:g} ({tuned}; F1 {validation['f1']:.2f} against the labels of "
        f"{validation['entities']:,} held-out entities)",
    ]


def of_student(student: "TrainedModel") -> list[str]:
    folder, card = student.folder, student.manifest
    report, validation = card.training, card.training["validation"]
    gate = report["gate"]
    return [
        f"Student    {folder}",
        f"  Encoder    {report['layers']} of its teacher's {report['teacher_layers']} layers "
        f"({validation['cpu_precision']} on CPUs)",
        f"  Examples   {report['sentences']:,} sentences from {report['entities']:,} abstracts, "
        f"in {report['steps'][0]:,} steps",
        f"  Gate       passes {gate['passed']:.0%} of later sentences, and {gate['recall']:.0%} with a concept",
        f"  Threshold  {card.threshold:g}; for {validation['entities']:,} held-out entities it finds "
        f"{validation['recall']:.1%} of its teacher's edges, and {validation['precision']:.1%} of its own are those",
    ]


def of_estimate(found: "Estimate") -> list[str]:
    from rich.filesize import decimal

    return [
        f"Estimate   from {found.sampled:,} of {found.entities:,} entities ({found.rejects:,} rejects)",
        f"  Time       about {timedelta(seconds=round(found.seconds))}, at {found.rate:,.0f} entities a second "
        f"on {found.workers:,} {'GPU' if found.on_gpu else 'CPU'} workers",
        f"  Edges      about {found.edges:,}, of which {found.new_edges:,} are new to the graph",
        f"  Size       about {decimal(found.bytes)} of output",
    ]


def of_output(output: "FinishedOutput") -> list[str]:
    out, counts, samples = output.folder, output.manifest.counts, output.some_new_edges(_SAMPLED_ENTITIES)
    return [
        f"Output     {out}",
        f"  Entities   {counts['entities']:,}" + _details(counts, _STATUSES, ": "),
        *([f"  On GPUs    {counts['on_gpus']:,} of them"] if "on_gpus" in counts else []),
        f"  Rejects    {counts['rejects']:,} of {counts['records']:,} records",
        f"  Edges      {counts['edges']:,}, of which {counts['new_edges']:,} are new to the graph",
        *(f"    {name[:60]} is a: {', '.join(concepts[:6])}" for name, concepts in samples.items()),
        *(_changes(output) if "added" in counts else ()),
        f"  Report     {output.report}",
    ]


def _changes(output: "FinishedOutput") -> list[str]:
    counts = output.manifest.counts
    return [
        f"  Refresh    the model ran on {counts['entities'] - counts.get('reused', 0):,} entities, "
        f"at the threshold {output.threshold:g}",
        f"  Changes    {counts['added']:,} edges added, {counts['removed']:,} removed, "
        f"{counts['kept']:,} kept for entities that now have no text",
    ]


def _details(counts: dict[str, int], meanings: dict[str, str], lead: str) -> str:
    parts = [f"{counts[key]:,} {meaning}" for key, meaning in meanings.items() if counts.get(key)]
    return lead + ", ".join(parts) if parts else ""
