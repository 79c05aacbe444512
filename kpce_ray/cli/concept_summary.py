"""What ConcEPT's commands print when they are done."""

from collections import Counter
from typing import Any

from kpce_ray.pretraining.taxonomy import decisions
from kpce_ray.pretraining.taxonomy.folder import CANDIDATES
from kpce_ray.storage.files import Location


def corpus_summary(out: Location, manifest: dict[str, Any]) -> list[str]:
    counts = Counter(manifest["counts"])
    full = counts["tokens"] / (counts["rows"] * manifest["max_tokens"])
    return [
        f"Corpus     {out}",
        f"  Texts      {counts['texts']:,}, and {counts['passed_over']:,} redirects, other pages and empty texts",
        f"  Mentions   {counts['mentions']:,}: {counts['identified']:,} with an entity, {counts['repeats']:,} repeats "
        f"of a link; {counts['low_scores']:,} more had too low a score",
        f"  Tokens     {counts['tokens']:,} for {manifest['encoder']['name']}",
        f"  Rows       {counts['rows']:,} of {manifest['max_tokens']} tokens, {full:.0%} full",
        _rejects(manifest),
    ]


def taxonomy_summary(out: Location, decided: Location | None, card: dict[str, Any]) -> list[str]:
    concepts, entities, unmatched = card["concepts"], card["entities"], card["unmatched_decisions"]
    names = ", ".join(concept["label"] or concept["concept"] for concept in concepts[:8])
    left = ", ".join(f"{count:,} {status}" for status, count in card["left_out"].items())
    return [
        f"Taxonomy   {out}",
        f"  Concepts   {len(concepts):,}: {names}{', ...' if len(concepts) > 8 else ''}",
        f"  Left out   {left or 'none'} (taxonomy.min_mentions is {card['min_mentions']:,})",
        f"  Entities   {entities['rows']:,}, with {entities['mentions']:,} of {card['corpus_mentions']:,} mentions",
        _rejects(card),
        *([f"  Decisions  {len(unmatched):,} name no candidate: {', '.join(unmatched[:8])}"] if unmatched else []),
        f"Read {out / CANDIDATES}.",
        f"To keep, drop or merge concepts, edit {decided or out / decisions.FILE} and run again.",
    ]


def encoder_summary(out: Location, card: dict[str, Any]) -> list[str]:
    losses, validation = card["losses"], card["validation"] or {}
    views = {"all": "All concepts", "without_commonest": f"Without {validation.get('commonest')}"}
    return [
        f"Encoder    {out}",
        f"  Base       {card['base']['name']}{', with a new MLM head' if card['base']['new_mlm_head'] else ''}",
        f"  Training   {card['steps']:,} steps, {card['tokens']:,} tokens, {len(card['concepts']):,} concepts; "
        f"loss from {losses['first']:.2f} to {losses['last']:.2f}",
        *([f"  Held out   {validation['entities']:,} entities, by mean average precision"] if validation else []),
        *(
            f"    {name}: {scores['visible']['map']:.3f}, or {scores['masked']['map']:.3f} with mentions masked, "
            f"against the prior's {scores['prior']['map']:.3f}"
            for view, name in views.items()
            if (scores := validation.get(view))
        ),
    ]


def _rejects(report: dict[str, Any]) -> str:
    shares = (f"{report['rejects'][role]:,} of {count:,} in the {role}" for role, count in report["records"].items())
    return f"  Rejects    {', '.join(shares)}"
