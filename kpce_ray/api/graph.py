"""What follows extraction: review the edges, calibrate their threshold, link them to classes and export them."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Unpack

from kpce_ray.api.edges import Edges, Linked, as_output, is_output, kind_of
from kpce_ray.api.options import (
    Options,
    PathLike,
    Table,
    is_path,
    optional_place,
    place,
    progress_of,
    settings_of,
    several,
)
from kpce_ray.api.work import readable
from kpce_ray.decisions.reviews import REVIEWS_LAYOUT, read_reviews
from kpce_ray.errors import KpceError
from kpce_ray.graph.derived import derive_output
from kpce_ray.graph.export.job import ExportSummary, export_output
from kpce_ray.graph.linking.job import link_output
from kpce_ray.graph.reporting import report_calibration, report_links
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.records import ExportFilter, ExportFormat
from kpce_ray.storage.files import is_within
from kpce_ray.tables.classes import class_layout, read_classes

if TYPE_CHECKING:
    from kpce_ray.graph.review.calibration import Calibration
    from kpce_ray.graph.review.job import Reviewing, ReviewSummary

MAX_SAMPLE = 100_000


def link(edges: Edges, classes: Table, *, out: PathLike | None = None, **options: Unpack[Options]) -> Linked:
    """Match each edge's concept, and each type, to one of the graph's classes, and mark it as known, implied or new.

    `classes` is an import, an ontology file, or a table with `id` and `label`. An output's links are written into its
    own folder. A table of edges is stored with its links in the folder `out`, if that is given.
    """
    settings = settings_of(options).input
    if out and is_output(edges):
        raise KpceError("An output's links are written into its own folder, so leave out --out.")
    output, table = as_output(edges, options, optional_place(out)), readable(classes, class_layout(settings))
    links = link_output(output, read_classes(table, settings), progress_of(options))
    report_links(output)
    return Linked(output, links, kind_of(edges))


def review(
    edges: Edges,
    *,
    verdicts: Table | Sequence[Table] | None = None,
    accept: str | Sequence[str] = (),
    reject: str | Sequence[str] = (),
    undo: str | Sequence[str] = (),
    list_decisions: bool = False,
    teach: bool = False,
    size: int = 200,
    sheet: PathLike | None = None,
    concept_sheet: PathLike | None = None,
    subclass_sheet: PathLike | None = None,
    type_sheet: PathLike | None = None,
    decisions: PathLike | None = None,
    **options: Unpack[Options],
) -> "ReviewSummary":
    """Store verdicts, measure the precision of the new edges, and offer a random sample of `size` of them to review.

    `verdicts` is a table with a `verdict` column, such as a filled-in sheet. `accept` and `reject` name concepts that
    are right or wrong for every entity. The four sheets are CSV files to write, which list what is still undecided.
    Types have a sample and a precision of their own. `undo` takes back decisions, by their ids or a concept's name, and
    `list_decisions` lists them all in the result's `decided`. With `teach`, the edges on offer are those that would
    teach the model most, and verdicts stay out of the precision.
    `decisions` is a folder for the verdicts. By default they are kept beside the edges or, for edges in memory, in the
    working directory.
    """
    from kpce_ray.graph.review.sheets import VERDICTS_LAYOUT

    tables, encoding = [readable(it, VERDICTS_LAYOUT) for it in several(verdicts)], settings_of(options).input.encoding
    with _reviewing(edges, decisions, size, teach, options) as work:
        work.decide(tables, encoding, several(accept), several(reject), several(undo))
        work.write_sheets(*map(optional_place, (sheet, concept_sheet, subclass_sheet, type_sheet)))
        return work.summary(kind_of(edges), list_decisions)


@contextmanager
def review_page(
    edges: Edges,
    *,
    size: int = 200,
    teach: bool = False,
    port: int = 0,
    decisions: PathLike | None = None,
    **options: Unpack[Options],
) -> Iterator[str]:
    """Serve the review page on 127.0.0.1 during a `with` block, which is given its URL. Port 0 picks a free port."""
    restart = "kpce_ray.review_page(…)"
    if is_path(edges):
        flags = ["--teach"] * teach + ["--size", str(size)] * (size != 200)
        flags += ["--decisions", str(place(decisions))] if decisions else []
        restart = shlex.join(["kpce", "review", str(place(edges)), *flags])
    with _reviewing(edges, decisions, size, teach, options) as work, work.serving(port, restart) as address:
        yield address


def calibrate(
    output: PathLike,
    *,
    precision: float = 0.95,
    confidence: float = 0.95,
    reviews: Table | Sequence[Table] | None = None,
    decisions: PathLike | None = None,
    out: PathLike | None = None,
    **options: Unpack[Options],
) -> "Calibration":
    """Find the lowest threshold at which an output's new edges reach a precision, and record it for the next refresh.

    The verdicts come from the output's review, unless `reviews` gives tables of them. If no threshold is sure to reach
    the precision, the result's `chosen` is None and its `shortfall` says why. Otherwise, if `out` is given, the
    output is written there at that threshold. Verdicts on types give the threshold for types in the same way.
    """
    from kpce_ray.graph.review.audit import audited
    from kpce_ray.graph.review.calibration import calibrate_output

    if not (0 < precision < 1 and 0.5 <= confidence < 1):
        raise KpceError("--precision lies between 0 and 1, and --confidence between 0.5 and 1, such as 0.95.")
    source, encoding = FinishedOutput.open(place(output)), settings_of(options).input.encoding
    tables = [readable(table, REVIEWS_LAYOUT) for table in several(reviews)]
    marks = read_reviews(tables, encoding) if tables else audited(source, optional_place(decisions))
    result = calibrate_output(source, marks, precision, confidence)
    for kind, part in result.parts.items():
        if part.chosen:
            source.save_calibration(part.chosen.threshold, precision, of_types=kind == "types")
    if out is None or result.shortfall:
        return result
    edges, types = (part.chosen.threshold if part and part.chosen else None for part in (result, result.types))
    written = rethreshold(output, edges, out, type_threshold=types, decisions=decisions, **options)
    report_calibration(written, result)
    return replace(result, output=written)


def rethreshold(
    output: PathLike,
    threshold: float | None,
    out: PathLike,
    *,
    type_threshold: float | None = None,
    decisions: PathLike | None = None,
    **options: Unpack[Options],
) -> FinishedOutput:
    """Write an output again at other thresholds, with its decisions, changes and links. No model is run.

    `threshold` is for edges and `type_threshold` for types. One that is None stays as it is.
    """
    settings_of(options)
    source, overwrite = FinishedOutput.open(place(output)), options.get("overwrite", False)
    return derive_output(
        source, threshold, type_threshold, place(out), optional_place(decisions), overwrite, progress_of(options)
    )


def export(
    edges: Edges,
    out: PathLike,
    *,
    format: ExportFormat = "ntriples",
    only: ExportFilter | Sequence[ExportFilter] = (),
    decisions: PathLike | None = None,
    **options: Unpack[Options],
) -> ExportSummary:
    """Write edges and types for a graph to load, without those that reviewers rejected.

    `out` is a file or, for Neo4j, a folder. `only` keeps the edges that pass every filter in it. `decisions` is the
    folder of verdicts, if `review` was given one.
    """
    settings, overwrite = settings_of(options).export, options.get("overwrite", False)
    if is_path(edges) and is_within(place(out), place(edges)) and not is_output(edges):
        raise KpceError(f"{place(out)} is the table of edges, or part of it. Choose another --out.")
    output = as_output(edges, options)
    return export_output(output, format, place(out), several(only), optional_place(decisions), settings, overwrite)


def _reviewing(edges: Edges, decisions: PathLike | None, size: int, teach: bool, options: Options) -> "Reviewing":
    from kpce_ray.graph.review.job import Reviewing

    if not 1 <= size <= MAX_SAMPLE:
        raise KpceError(f"The sample's size lies between 1 and {MAX_SAMPLE:,}.")
    return Reviewing(as_output(edges, options), optional_place(decisions), size, teach)
