"""What ConcEPT's commands print when they are done."""

from collections import Counter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kpce_ray.finetuning.job import EncoderScores, Spread
    from kpce_ray.pretraining.corpus.folder import Corpus
    from kpce_ray.pretraining.folder import EncoderManifest
    from kpce_ray.pretraining.taxonomy.folder import Taxonomy
    from kpce_ray.storage.manifests import Stored


def of_corpus(corpus: "Corpus") -> list[str]:
    out, found = corpus.folder, corpus.manifest
    counts = Counter(found.counts)
    full = counts["tokens"] / (counts["rows"] * found.max_tokens)
    return [
        f"Corpus     {out}",
        f"  Texts      {counts['texts']:,}, and {counts['passed_over']:,} redirects, other pages and empty texts",
        f"  Mentions   {counts['mentions']:,}: {counts['identified']:,} with an entity, {counts['repeats']:,} repeats "
        f"of a link; {counts['low_scores']:,} more had too low a score",
        f"  Tokens     {counts['tokens']:,} for {found.encoder['name']}",
        f"  Rows       {counts['rows']:,} of {found.max_tokens} tokens, {full:.0%} full",
        _rejects(found.records, found.rejects),
    ]


def of_taxonomy(taxonomy: "Taxonomy", decided: str | None) -> list[str]:
    from kpce_ray.pretraining.taxonomy import decisions
    from kpce_ray.pretraining.taxonomy.folder import CANDIDATES

    out, found = taxonomy.folder, taxonomy.manifest
    concepts, entities, unmatched = found.concepts, found.entities, found.unmatched_decisions
    names = ", ".join(concept.label or concept.concept for concept in concepts[:8])
    left = ", ".join(f"{count:,} {status}" for status, count in found.left_out.items())
    return [
        f"Taxonomy   {out}",
        f"  Concepts   {len(concepts):,}: {names}{', ...' if len(concepts) > 8 else ''}",
        f"  Left out   {left or 'none'} (taxonomy.min_mentions is {found.min_mentions:,})",
        f"  Entities   {entities['rows']:,}, with {entities['mentions']:,} of {found.corpus_mentions:,} mentions",
        _rejects(found.records, found.rejects),
        *([f"  Decisions  {len(unmatched):,} name no candidate: {', '.join(unmatched[:8])}"] if unmatched else []),
        f"Read {out / CANDIDATES}.",
        f"To keep, drop or merge concepts, edit {decided or out / decisions.FILE} and run again.",
    ]


def of_encoder(encoder: "Stored[EncoderManifest]") -> list[str]:
    out, found = encoder.folder, encoder.manifest
    losses, validation = found.losses, found.validation or {}
    views = {"All concepts": validation.get("all")}
    views[f"Without {validation.get('commonest')}"] = validation.get("without_commonest")
    return [
        f"Encoder    {out}",
        f"  Base       {found.base['name']}{', with a new MLM head' if found.base['new_mlm_head'] else ''}",
        f"  Training   {found.steps:,} steps, {found.tokens:,} tokens, {len(found.concepts):,} concepts; "
        f"loss from {losses['first']:.2f} to {losses['last']:.2f}",
        *([f"  Held out   {validation['entities']:,} entities, by mean average precision"] if validation else []),
        *(
            f"    {name}: {scores['visible']['map']:.3f}, or {scores['masked']['map']:.3f} with mentions masked, "
            f"against the prior's {scores['prior']['map']:.3f}"
            for name, scores in views.items()
            if scores
        ),
    ]


def of_scores(rows: list["EncoderScores"]) -> tuple[str, list[str], list[list[str]]]:
    first, seeds = rows[0].runs[0], len(rows[0].seeds)
    table = [[row.encoder, *map(_spread, row.test.values())] for row in rows]
    if first.baseline:
        table.append(["The commonest answer", *(f"{100 * value:.1f}" for value in first.baseline.values())])
    spread = f", ± the standard deviation of {seeds} seeds" if seeds > 1 else ""
    return f"Test scores, in percent{spread}", ["Encoder", *rows[0].test], table


def _spread(measure: "Spread") -> str:
    return f"{100 * measure['mean']:.1f}" + ("" if measure["sd"] is None else f" ± {100 * measure['sd']:.1f}")


def _rejects(records: dict[str, int], rejects: dict[str, int]) -> str:
    return "  Rejects    " + ", ".join(
        f"{rejects[role]:,} of {count:,} in the {role}" for role, count in records.items()
    )
