"""How a run went and what to do next, in the words that both the report and the terminal use."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from kpce_ray.languages.codes import language_name
from kpce_ray.outputs.manifest import OutputManifest
from kpce_ray.outputs.report.findings import Findings
from kpce_ray.records import DEFAULT_MAX_CHARS

Level = Literal["good", "mixed", "poor"]

_LEADS: dict[Level, str] = {
    "good": "The run went well.",
    "mixed": "The run needs a look.",
    "poor": "The run missed most of the input.",
}
_SERIOUS_SHARE = 0.05
_USUAL_EMPTY_SHARE = 0.2
_LOW_PRECISION = 0.8
_NAMED_LANGUAGES = 8


class Problem(NamedTuple):
    """What went wrong and why, and the remedy. A problem that touches few entities is not `is_serious`."""

    what: str
    remedy: str
    command: str = ""
    is_serious: bool = True


class NextCommand(NamedTuple):
    purpose: str
    command: str


def percent(part: int, whole: int) -> str:
    """A share that is rounded to 0% or 100% only if it is exactly that."""
    rounded = f"{part / max(whole, 1):.0%}"
    return rounded if part in (0, whole) else {"0%": "under 1%", "100%": "over 99%"}.get(rounded, rounded)


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def _listed(languages: list[str]) -> str:
    *others, last = map(language_name, languages)
    return f"{', '.join(others)} and {last}" if others else last


@dataclass(frozen=True)
class Judgment:
    folder: str
    manifest: OutputManifest
    findings: Findings

    @property
    def level(self) -> Level:
        if 2 * self._coverage("answered") < self.manifest.counts["records"]:
            return "poor"
        return "mixed" if any(it.is_serious for it in self.problems) else "good"

    @property
    def lead(self) -> str:
        return _LEADS[self.level]

    @property
    def share(self) -> str:
        entities, answered = self.manifest.counts["entities"], self._coverage("answered")
        kinds = "a concept or a type" if self.has_types else "a concept"
        return (
            f"{answered:,} of {counted(entities, 'entity', 'entities')} ({percent(answered, entities)}) got {kinds}, "
            f"and {self._coverage('gained'):,} got one that the graph lacks."
        )

    @property
    def languages(self) -> list[tuple[str, int]]:
        """The entities by language, if there is more than one. The rarest languages are counted together."""
        counts = [(language_name(code), count) for code, count in self.findings.tally.languages.items()]
        if len(rare := counts[_NAMED_LANGUAGES:]) > 1:
            return [*counts[:_NAMED_LANGUAGES], (f"{len(rare)} other languages", sum(count for _, count in rare))]
        return counts if len(counts) > 1 else []

    @property
    def has_types(self) -> bool:
        return "type_threshold" in self.manifest.settings

    @property
    def has_model(self) -> bool:
        """Whether a model made the output, and not `kpce link` from a table of edges."""
        return self.manifest.fingerprints.get("model") != "none"

    @property
    def has_coverage(self) -> bool:
        """Whether the output holds the concepts that the input gave its entities."""
        return self.has_model and self.manifest.format_version > 1

    @property
    def problems(self) -> list[Problem]:
        """The problems, the serious ones first, and otherwise those that touch the most records."""
        found = sorted(self._of_records(), key=lambda it: -it[0])
        return sorted(
            [*(it for count, it in found if count), *self._of_audits(), *self._of_types()],
            key=lambda it: not it.is_serious,
        )

    def _of_records(self) -> Iterator[tuple[int, Problem]]:
        counts, settings, empty = self.manifest.counts, self.manifest.settings, self._coverage("empty")

        def problem(
            count: int, fate: str, remedy: str, command: str = "", usual: float = _SERIOUS_SHARE, noun: str = "entity"
        ) -> tuple[int, Problem]:
            some = counted(count, f"{noun} was", "entities were" if noun == "entity" else f"{noun}s were")
            return count, Problem(f"{some} {fate}", remedy, command, count > usual * counts["records"])

        tally = self.findings.tally
        unread = [*tally.unread][:_NAMED_LANGUAGES]
        read = [code for code, count in tally.languages.items() if count > tally.unread.get(code, 0)]
        choice = ["--set", f"train.languages={','.join(dict.fromkeys(read[:_NAMED_LANGUAGES] + unread))}"] * bool(
            unread
        )
        yield problem(
            counts["unreadable_text"],
            "never read, because the model does not read the abstract's language.",
            f"Train a model that also reads {_listed(unread) if unread else 'their languages'}.",
            self._command("run", self._input, *self._settings, *choice, out="multilingual"),
        )
        yield problem(
            counts["no_text"],
            "never read, because the abstract is blank.",
            "Add the abstracts. If the text is in another column, name it with --set input.columns.abstract=COLUMN.",
        )
        lower = max(settings["threshold"] / 2, min(settings["candidate_floor"], settings["threshold"]))
        yield problem(
            empty,
            f"read but got nothing, because no phrase reached the threshold of {settings['threshold']:g}.",
            "Check that the abstracts say what their entities are. If they do, train a model on them, "
            "or try a lower threshold, which lets more wrong edges through.",
            self._command("rethreshold", self.folder, "--threshold", f"{lower:.3g}", out="lower")
            if lower < settings["threshold"]
            else "",
            usual=_USUAL_EMPTY_SHARE,
        )
        limit = settings.get("max_chars", DEFAULT_MAX_CHARS)
        yield problem(
            counts["truncated"],
            f"read only in part, because the abstract has over {limit:,} characters.",
            "The first sentences usually hold the concepts. To read further, raise the limit.",
            self._complete("--set", f"complete.max_chars={5 * limit}", out="longer"),
        )
        yield problem(
            counts["rejects"],
            "rejected as unreadable. The commonest reason is: "
            f"{next(iter(self.findings.tally.reasons), 'unknown').rstrip('.')}.",
            f"Mend those lines of the input, which {self.folder}/rejects lists, and run again.",
            noun="record",
        )

    def _of_audits(self) -> Iterator[Problem]:
        for kind, audited in self.findings.audits.items():
            if audited.high < _LOW_PRECISION:
                yield Problem(
                    f"The audit found only {audited.precision:.0%} of the new {kind} right.",
                    "Find a stricter threshold, or train again on the verdicts with `kpce train --decisions`.",
                    self._calibrate,
                )

    def _of_types(self) -> Iterator[Problem]:
        threshold = self.manifest.settings.get("type_threshold", 0)
        if threshold > 1:
            yield Problem(
                "No type was accepted, because the model cannot assure the precision that was asked for.",
                "Train on more entities that have a class, or ask for less. Its guesses are in type_candidates.",
                self._complete("--set", "types.precision=0.8", out="typed"),
                is_serious=False,
            )

    def precision(self, kind: str) -> str:
        """What is known of the precision of the new "edges" or "types"."""
        made, expected = self.findings.provenance, self.manifest.types
        if (audited := self.findings.audits.get(kind)) and audited.confidence:
            return (
                f"Calibration on {audited.reviewed:,} verdicts found a precision of {audited.precision:.2f}, which is "
                f"at least {audited.low:.2f} with {audited.confidence:.0%} confidence."
            )
        if audited:
            return (
                f"An audit of {audited.reviewed:,} found a precision of {audited.precision:.2f} "
                f"(95% interval {audited.low:.2f} to {audited.high:.2f})."
            )
        if kind == "types" and expected and expected.coverage:
            return (
                f"Not audited; expect a precision of {expected.precision:.2f}, as on the typed entities that were "
                f"held out of training. Of those, {expected.coverage:.0%} got a type."
            )
        if kind == "edges" and made.agreement is not None:
            return (
                f"Not audited. For {made.held_out:,} entities held out of training, {made.agreement:.0%} of the edges "
                "matched the training labels. Those have errors too, so the precision may be lower."
            )
        return "Not audited."

    @property
    def steps(self) -> list[NextCommand]:
        """The commands that are still to run, in their order."""
        found, made, counts = self.findings, self.findings.provenance, self.manifest.counts
        steps, is_refresh = [], "added" in counts
        if not counts["edges"] and not counts.get("types") and not is_refresh:
            return []
        if not found.links:
            where = "." if made.is_import else ". Replace classes.csv with your table of classes or your ontology."
            classes = self._input if made.is_import else "classes.csv"
            steps.append(
                NextCommand(
                    f"Link the concepts to your classes{where}",
                    self._command("link", self.folder, "--classes", classes),
                )
            )
        if found.audits:
            steps.append(NextCommand("Keep only the edges that reach a precision of 0.95.", self._calibrate))
        if not found.audits or (found.links and found.links.proposals):
            purpose = (
                "Decide the proposed subclass edges." if found.audits else "Judge a sample, to measure the precision."
            )
            steps.append(NextCommand(purpose, self._command("review", self.folder)))
        only = "added" if is_refresh else "new"
        export = self._command(
            "export", self.folder, "--only", only, "--format", "ntriples", "--out", f"{self.folder}-{only}.nt"
        )
        steps.append(NextCommand(f"Write the {only} edges for your graph to load.", export))
        if self.has_model:
            refresh = self._complete("--previous", self.folder, out="next")
            steps.append(NextCommand("When the input has changed, read only what is new in it.", refresh))
        return steps

    def _coverage(self, name: str) -> int:
        return self.findings.tally.coverage.get(name, 0)

    @property
    def _input(self) -> str:
        return self.findings.provenance.input or "ENTITIES"

    @property
    def _settings(self) -> list[str]:
        return [word for setting in self.findings.provenance.settings for word in ("--set", setting)]

    @property
    def _calibrate(self) -> str:
        return self._command("calibrate", self.folder, "--precision", "0.95", out="precise")

    def _complete(self, *options: str, out: str) -> str:
        model = self.findings.provenance.model or "MODEL"
        return self._command("complete", self._input, "--model", model, *self._settings, *options, out=out)

    def _command(self, *words: str, out: str = "") -> str:
        """A line for a shell. With `out`, it writes to a folder beside this output, whose name ends so."""
        return shlex.join(["kpce", *words, *(["--out", f"{self.folder}-{out}"] if out else [])])
