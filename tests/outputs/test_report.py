"""report.html and the terminal's summary of an output. The graphs are model-written and invented."""

import json
import shlex
from dataclasses import replace

import pytest
from graph_helpers import AWKWARD, decide, entity, link, read_csv, run, shard_tables, typed, write_output
from helpers import Crash, crash, items, once, write_jsonl
from page_helpers import assert_fits, phone

import kpce_ray
from kpce_ray import FinishedOutput, Result
from kpce_ray.cli import summary
from kpce_ray.concept_head.classes import ClassIndex, ModelClass
from kpce_ray.graph.reporting import report_audit
from kpce_ray.outputs.folder import OutputFolder
from kpce_ray.outputs.report.tree import MAX_CONCEPTS
from kpce_ray.outputs.writer import OutputWriter
from kpce_ray.records import Concept, Entity, Reject
from kpce_ray.storage.locks import exclusive
from kpce_ray.tables.shards import Shard

CLASSES = ClassIndex([ModelClass("Q1", "writer"), ModelClass("Q2", AWKWARD)])
TABLE = "id,label,aliases,parents\nQ1,writer,author,\nQ3,town,,Q4\nQ4,place,,\nQ5,port town,,\nQ6,market town,,Q3\n"
TOWNS = [
    entity("1", "busy port town", "busy port town", "port town", "town", held=["Towns"]),
    entity("2", "port town", "port town", "town"),
    entity("3", "market town", "market town", "town"),
    entity("4", "Welsh author", "Welsh author", "author"),
    entity("5", "sea lion", held=["lion"]),
]


def unread(key, status, held=()):
    return Entity(key, f"Name {key}", "", tuple(held)), Result(status)


def judged(out):
    return FinishedOutput.open(out).judgment()


def page_of(out):
    """The report without its stored findings."""
    return (out / "report.html").read_text().partition("<script")[0]


def outline(nodes):
    return {f"{it.name.upper() if it.is_class else it.name} {it.edges}": outline(it.children) for it in nodes}


def test_a_run_that_read_little_says_so_first_with_the_cause_and_a_remedy(tmp_path):
    pairs = [entity(str(n), "town", held=["town"] * (n < 4)) for n in range(44)]
    pairs += [unread(f"u{n}", "unreadable_text", ["place"] * (n < 6)) for n in range(140)]
    pairs += [unread(f"b{n}", "no_text") for n in range(8)]
    rejects = [Reject("a", n, f"invalid JSON at column {n}", "{") for n in (1, 2)]
    out = write_output(tmp_path / "out", pairs, rejects=rejects)
    lead = page_of(out).partition("</header>")[0].partition("<header")[2]
    printed = " ".join(" ".join(summary.of_output(FinishedOutput.open(out))).split())
    for part in (
        "The run missed most of the input.",
        "44 of 192 entities (23%) got a concept, and 40 got one that the graph lacks.",
        "140 entities were never read, because the model does not read the abstract",
        "Train a model that also reads their languages.",
        "8 entities were never read, because the abstract is blank.",
        "2 records were rejected as unreadable. The commonest reason is: invalid JSON at column N.",
    ):
        assert (part in lead, part in printed) == (True, True), part
    assert [it.is_serious for it in judged(out).problems] == [True, False, False]
    assert ("10 (5%)" in page_of(out), "50 (26%)" in page_of(out)) == (True, True)
    assert "5% of the entities had a concept or a class before, and 26% have one after" in printed


@pytest.mark.parametrize(
    ("status", "count", "level"),
    [("no_text", 0, "good"), ("no_text", 3, "mixed"), ("no_concepts", 3, "good"), ("no_concepts", 9, "mixed")],
)
def test_the_judgment_follows_the_share_that_went_wrong(tmp_path, status, count, level):
    pairs = [entity(str(n), "town") for n in range(20)] + [unread(f"u{n}", status) for n in range(count)]
    assert judged(write_output(tmp_path, pairs)).level == level


def test_an_entity_with_only_a_type_got_something(tmp_path):
    own, result = typed(entity("a", "poet"), CLASSES, "Q1")
    result = replace(result, status="no_concepts", concepts=(), candidates=())
    out = write_output(tmp_path / "out", [(own, result)], classes=CLASSES)
    assert (judged(out).level, judged(out).problems, judged(out).findings.classes) == ("good", [], [("writer", 1)])
    assert "expect a precision of 0.97" in page_of(out)
    assert "<mark>Name a is a poet.</mark>" in page_of(out)
    assert "new type" not in page_of(write_output(tmp_path / "spans", TOWNS))


def test_new_concepts_stand_under_the_graphs_classes_by_name_and_then_by_their_links(named_store):
    out = write_output(named_store / "out", TOWNS)
    assert outline(judged(out).findings.tree.roots) == {
        "TOWNS 2": {"port town 2": {"busy port town 1": {}}, "market town 1": {}},
        "author 1": {"Welsh author 1": {}},
        "sea lion 1": {},
    }
    found = judged(link(out, TABLE)).findings
    assert kpce_ray.rethreshold(out, 0.6, named_store / "derived").findings.tree == found.tree
    assert outline(found.tree.roots) == {
        "PORT TOWN 2": {"busy port town 1": {}},
        "TOWN 2": {},
        "WRITER 1": {"Welsh author 1": {}},
        "MARKET TOWN 1": {},
        "sea lion 1": {},
    }
    assert {it.name: it.parents for it in found.tree.roots if it.parents} == {"town": "place", "market town": "town"}
    run("review", out, "--subclass-sheet", out / "sheet.csv")
    assert (found.links.proposals, len(read_csv(out / "sheet.csv"))) == ([("port town", "town", 2)], 1)


def test_an_audit_reaches_the_report_of_its_own_output_only(tmp_path):
    out = write_output(tmp_path / "out", [entity(str(n), "town") for n in range(20)])
    output, before = FinishedOutput.open(out), page_of(out)
    decide(out, *((str(n), "town", "no" if n % 2 else "yes") for n in range(20)))
    report_audit(output, precision := kpce_ray.review(out).precision)
    assert ("Not audited" in before, "An audit of 20 found a precision of 0.50" in page_of(out)) == (True, True)
    assert (judged(out).level, judged(out).problems[0].command.split()[1]) == ("mixed", "calibrate")
    with exclusive(out):
        report_audit(output, replace(precision, reviewed=19))
    assert judged(out).findings.audits["edges"].reviewed == 20

    write_output(out, TOWNS)
    report_audit(output, precision)
    assert "Not audited" in page_of(out)
    (out / "report.html").write_text("Mine")
    report_audit(FinishedOutput.open(out), precision)
    assert ((out / "report.html").read_text(), judged(out).share[:15]) == ("Mine", "5 of 5 entities")


def test_a_refresh_lists_what_was_added_removed_and_kept(tmp_path):
    gone, poet = (typed(entity(key, "poet"), CLASSES, "Q1") for key in "ab")
    old = write_output(tmp_path / "old", [gone, poet], classes=CLASSES)
    new = write_output(tmp_path / "new", [typed(entity("b", "monk"), CLASSES, "Q2")], previous=old, classes=CLASSES)
    for name, listed in {
        "added": ("Name b", "monk"),
        "removed": ("Name b", "poet"),
        "kept": ("Name a", "poet"),
        "types_added": ("Name b", "HYPERLINK"),
        "types_removed": ("Name b", "writer"),
        "types_kept": ("Name a", "writer"),
    }.items():
        shown = page_of(new).partition(f'id="{name}"')[2].partition("</ul>")[0]
        assert (shown.count("<li"), all(part in shown for part in listed)) == (1, True)


def test_receipts_with_no_tally_give_the_same_findings(tmp_path):
    def findings(out, has_tallies):
        output = OutputWriter(OutputFolder(out, {"input": "a", "model": "a"}))

        def build(_):
            for number, (own, result) in enumerate(TOWNS):
                output.save(f"0-{number}", shard_tables(Shard("", [own]), [result], 0.5))
            if not has_tallies:
                stored = json.loads((file := next(out.glob("_work/done/*"))).read_text())
                file.write_text(json.dumps({key: it for key, it in stored.items() if key != "tally"}))
            receipts = output.receipts([f"0-{number}" for number in range(5)]).values()
            return output.manifest(5, 0, receipts, {"threshold": 0.5, "candidate_floor": 0.05}, {})

        output.target.ensure(build, overwrite=False)
        return replace(FinishedOutput.open(out).findings, date=None)

    found = findings(tmp_path / "a", True)
    assert (found, found.tally.coverage["before"]) == (findings(tmp_path / "b", False), 2)


def test_the_report_is_under_2_mb_with_every_list_full_of_long_names(tmp_path):
    """Every list is bounded, so no number of edges gives more. Each of these characters takes 10 bytes."""
    size, long = 2 * MAX_CONCEPTS, "<" * 300
    classes = ClassIndex(ModelClass(f"Q{n}", f"{n}{long}") for n in range(size))

    def month(first, word):
        for n in range(first, first + size):
            head = f"{word}{n}{long[:70]}"
            text = f"{long} is {long} x {head} {long}."
            start = text.index(f"x {head}")
            found = (Concept(f"x {head}", start, start + len(head) + 2, 0.9),)
            pair = Entity(str(n), long, text, (head,)), Result("ok", f"{n}{long}", found, found, len(text))
            yield typed(pair, classes, f"Q{(n + first) % size}")

    old = write_output(tmp_path / "old", [*month(0, "a")], classes=classes)
    rejects = [Reject("a", n, f"{n}{long}", "") for n in range(50)]
    new = write_output(tmp_path / "new", [*month(100, "b")], previous=old, classes=classes, rejects=rejects)
    found = judged(new).findings
    assert (found.tree.shown, found.tree.concepts, len(found.tree.roots)) == (MAX_CONCEPTS, size, MAX_CONCEPTS)
    assert min(map(len, found.samples.values())) >= 10
    assert (new / "report.html").stat().st_size < 1_800_000


def test_the_report_names_the_run_and_its_commands_work_as_written(local_job, model, tmp_path):
    rows = [{"id": it["id"], "name": it["name"], "the text": it["abstract"]} for it in items(12)]
    entities, out = write_jsonl(tmp_path / "it's $HOME.jsonl", rows), tmp_path / "my out"
    settings = "input.columns.abstract=the text", "input.shard_rows=4"
    with pytest.raises(Crash):
        local_job(entities, out, *settings, on_progress=once("Extracting", 4, crash)).complete(model)
    local_job(entities, out, *settings).complete(model)
    made = judged(out).findings.provenance
    assert (made.input, made.model, judged(out).share[:17]) == (str(entities), str(model), "12 of 12 entities")
    assert all(it in page_of(out) for it in (str(model), str(out), " UTC", "matched the training labels"))
    *_, export, refresh = (shlex.split(it.command)[1:] for it in judged(out).steps)
    run(*export)
    assert "the model ran on 0 entities" in run(*refresh, "--set", "execution.executor=process")
    assert judged(tmp_path / "my out-next").findings.provenance.previous == str(out)


@pytest.mark.browser
def test_on_a_phone_no_word_breaks_and_text_stays_text(tmp_path):
    attack = '</script><img src=x onerror="document.title=1">'
    pairs = [
        typed(entity("a", "Proceratosaurus relative", name="Llanfairpwllgwyngyll Station"), CLASSES, "Q1"),
        typed(entity("b", attack, name=AWKWARD, topic=attack), CLASSES, "Q2"),
        entity("c", "x" * 200, name="y" * 200),
    ]
    old = write_output(tmp_path / "old", [entity("z", "town")])
    out = write_output(tmp_path / "new", [*pairs, *TOWNS], previous=old, classes=CLASSES)
    link(out, TABLE)
    with phone() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((out / "report.html").as_uri())
        assert page.locator("h1").bounding_box()["y"] < 50
        page.evaluate("document.querySelectorAll('details').forEach((it) => it.open = true)")
        assert_fits(page)
        assert (page.locator("img").count(), len(requests)) == (0, 1)
        assert attack in page.locator("#unplaced").inner_text()
        assert ("Name z" in page.locator("#kept").inner_text(), page.locator("#added li").count() > 2) == (True, True)
        page.locator("#steps pre").first.click()
        assert page.evaluate("getSelection().toString()").strip() == judged(out).steps[0].command
