"""The review page in Chromium. The graph is model-written and invented."""

import signal
import subprocess
from contextlib import ExitStack

import httpx2 as httpx
import pytest
from graph_helpers import entity, link, typed, write_output
from helpers import COMMAND
from page_helpers import chromium
from playwright.sync_api import expect

import kpce_ray
from kpce_ray.concept_head.classes import ClassIndex, ModelClass
from kpce_ray.decisions.store import FILE, Decisions
from kpce_ray.storage.locks import exclusive

pytestmark = pytest.mark.browser
expect.set_options(timeout=30_000)

CLASSES = "id,label,description,parents\nt,town,a <b>settlement,p\nh,harbour,,\np,place,,\ns,spa town,,\n"


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Opens an address in a tab. No script on the page may fail."""
    errors = []
    with browser.new_context() as context:
        context.on("weberror", lambda it: errors.append(it.error))

        def opened(url):
            (page := context.new_page()).goto(url)
            expect(page.locator("mark")).to_be_visible()
            return page

        yield opened
    assert errors == []


def towns(folder, count=6):
    return write_output(folder / "out", [entity(str(n), "port town") for n in range(count)])


def asked(page):
    """The id of the entity that the page asks about."""
    return page.get_by_role("heading").text_content().split()[2]


def stored(folder):
    return {it.entity_id: it.right for it in Decisions.read(folder / "kpce-decisions").edges.values()}


def settled(page):
    expect(page.locator("#last")).not_to_contain_text("Saving")


def test_the_command_takes_a_verdict_for_each_key_and_says_how_to_start_again(tmp_path, visit):
    name = 'Lume 😀 <video src=x onerror="document.title=1">'
    out = write_output(tmp_path / "my out", [entity(str(n), "port town", name=name) for n in range(3)])
    with subprocess.Popen([*COMMAND, "review", link(out, CLASSES)], stdout=subprocess.PIPE, text=True) as server:
        try:
            page = visit(url := server.stdout.readline().split()[2])
            assert page.locator("#evidence").text_content().strip() == f"{name} is a port town."
            expect(page.locator("#class")).to_contain_text("a kind of town [t]: a <b>settlement")
            page.keyboard.type("lnowhere\n")
            expect(page.get_by_role("alert")).to_contain_text("id or label 'nowhere'")
            page.locator("#correction").fill("Harbour")
            page.keyboard.press("Enter")
            expect(page.locator("#class")).to_contain_text("written as harbour [h]")
            for key in ("y", "y", "ArrowLeft", "n"):
                page.keyboard.press(key)
            expect(page.get_by_role("status")).to_contain_text("Precision 0.500")
            page.reload()
            expect(page.locator("#place")).to_have_text("3 of 3, 2 decided")
            page.keyboard.press("d")
            expect(page.get_by_role("listitem")).to_have_count(2)
            assert page.locator("video").count() == 0
            for header in ("Host", "Origin"):
                assert httpx.get(url, headers={header: "other.example"}, trust_env=False).status_code == 403
            assert httpx.get(httpx.URL(url).join("/items"), trust_env=False).status_code == 404
        finally:
            server.send_signal(signal.SIGINT)
        assert "decisions on 2 edges and 0 concepts" in server.stdout.read()
    assert server.returncode == 0
    expect(page.get_by_role("alert")).to_contain_text(f"kpce review '{out}'")
    assert sorted(it.class_id for it in Decisions.read(tmp_path / "kpce-decisions").edge_links.values()) == ["h", "t"]


def test_a_failed_save_moves_nothing_and_stays_until_it_is_saved_again(tmp_path, visit):
    with kpce_ray.review_page(towns(tmp_path), decisions=(folder := tmp_path / "kpce-decisions")) as url:
        page, given = visit(url), {}
        with exclusive(folder):  # The saves wait, while the reviewer types on.
            for key in "yn":
                given[asked(page)] = key == "y"
                page.keyboard.press(key)
            (folder / FILE).write_text("{")
        settled(page)
        (folder / FILE).unlink()
        expect(page.locator("#place")).to_have_text("3 of 6, 0 decided")
        given[third := asked(page)] = True
        page.keyboard.press("y")
        expect(page.locator("#last")).to_have_text(f"Saved Yes: Name {third} is a “port town”.")
        assert (stored(tmp_path), page.get_by_role("alert").text_content().count("Not saved")) == ({third: True}, 2)
        page.keyboard.press("r")
        expect(page.get_by_role("status")).to_contain_text("from 3 of 6")
        expect(page.get_by_role("alert")).to_be_hidden()
    assert stored(tmp_path) == given


def test_a_failed_save_can_be_discarded_and_a_long_list_shows_more(tmp_path, visit):
    out = write_output(tmp_path / "out", [entity(str(n), f"{kind} town") for n, kind in enumerate(["a", "b", "c"])])
    with kpce_ray.review_page(out, size=2) as url:
        (page := visit(url)).route("**/items/*", lambda route: route.abort())
        page.keyboard.press("y")
        expect(page.get_by_role("alert")).to_contain_text("Not saved")
        page.unroute("**/items/*")
        page.keyboard.press("x")
        expect(page.get_by_role("alert")).to_be_hidden()
        page.keyboard.press("c")
        expect(page.locator("#place")).to_contain_text("1 of 2")
        for key in ("ArrowRight", "ArrowRight"):
            page.keyboard.press(key)
        expect(page.locator("#more")).to_be_visible()
        page.keyboard.press("m")
        expect(page.locator("#place")).to_contain_text("of 3")
    assert stored(tmp_path) == {}


def test_only_meant_keys_and_clicks_give_verdicts_and_the_buttons_stay_still(tmp_path, visit):
    pairs = [entity(str(n), "town", name=f"Name {n} " + "long " * 20 * n) for n in range(4)]
    with kpce_ray.review_page(write_output(tmp_path / "out", pairs)) as url:
        (page := visit(url)).set_viewport_size({"width": 360, "height": 640})
        yes, first = page.locator("[data-key=y]"), asked(page)
        box = yes.bounding_box()
        page.keyboard.type("lany town\n")  # An unlinked edge has no class to correct.
        page.keyboard.press("Escape")
        yes.dblclick()
        page.keyboard.press("Space")
        page.keyboard.press("ArrowRight")
        third = asked(page)
        # Dvorak has a B where others have the N, and a Russian keyboard has a Т there.
        for key in "bт":
            page.dispatch_event("body", "keydown", {"key": key, "code": "KeyN"})
        settled(page)
        assert (stored(tmp_path), yes.bounding_box()) == ({first: True, third: False}, box)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.keyboard.press("j")
        expect(page.locator("#place")).to_have_text("2 of 4, 2 decided")
        page.keyboard.press("z")
        expect(page.locator("#last")).to_contain_text(f"Undid Name {third}")
        assert (stored(tmp_path), asked(page)) == ({first: True}, third)


@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_two_reviewers_see_each_others_verdicts_and_overwrite_none_unseen(named_store, visit):
    out = link(towns(named_store), CLASSES)
    with ExitStack() as servers:
        one, other = (visit(servers.enter_context(kpce_ray.review_page(out))) for _ in range(2))
        first = asked(one)
        other.evaluate("Object.defineProperty(document, 'hidden', { value: true, configurable: true })")
        other.evaluate("requests")
        one.keyboard.press("y")
        settled(one)
        other.keyboard.press("n")
        expect(other.get_by_role("alert")).to_contain_text("It stands as yes")
        assert stored(named_store) == {first: True}
        other.evaluate("delete document.hidden")
        one.keyboard.type("lharbour\n")
        expect(other.locator("#class")).to_contain_text("harbour [h]")
        one.keyboard.press("d")
        one.get_by_role("listitem").first.get_by_role("button").dblclick()
        expect(other.locator("#place")).to_have_text("2 of 6, 0 decided")
    left = Decisions.read(named_store / "kpce-decisions")
    assert (left.edges, [it.class_id for it in left.edge_links.values()]) == ({}, ["h"])


def test_an_edge_leads_to_its_concept_and_class_and_any_concept_can_be_found(tmp_path, visit):
    pairs = [entity(str(n), "town", held=["town"] * (n > 0)) for n in range(8)]
    pairs += [entity("spa", "spa town", "spa town", "town", held=["spa town", "town"])]
    pairs += [entity("port", "port town", held=["port town"])]
    with kpce_ray.review_page(link(write_output(tmp_path / "out", pairs), CLASSES), size=1) as url:
        (page := visit(url)).keyboard.press("g")
        expect(page.locator("#no")).to_have_text("rejects 9 edges here: 1 new, and 8 already in the graph.")
        page.keyboard.press("n")
        expect(page.locator("#last")).to_contain_text("Rejected “town”, and with it 9 edges")
        page.keyboard.press("e")
        expect(page.locator("#note")).to_contain_text("already rejected")
        page.keyboard.press("k")
        expect(page.locator("#remark")).to_contain_text("town [t] (a <b>settlement), which is under place [p]")
        page.keyboard.press("z")
        expect(page.locator("#last")).to_contain_text("Undid “town”")
        page.keyboard.type("fPORT\n")
        expect(page.get_by_role("heading")).to_contain_text("“port town”")
        page.keyboard.press("s")
        expect(page.get_by_role("heading")).to_have_text("Is every “spa town [s]” a “town [t]”?")
        page.keyboard.press("y")
        settled(page)
    left = Decisions.read(tmp_path / "kpce-decisions")
    assert (left.concepts, [*left.subclasses.values()]) == ({}, [("s", "t", True)])


def test_verdicts_for_teaching_are_asked_again_by_the_audit(tmp_path, visit):
    classes = ClassIndex([ModelClass("p", "place")])
    out = write_output(tmp_path / "out", [typed(entity("a", "town"), classes, p=0.4)], classes=classes)
    with kpce_ray.review_page(out, teach=True) as url:
        (page := visit(url)).keyboard.type("yt")
        expect(page.get_by_role("heading")).to_have_text("Is Name a in the class “place”?")
        page.keyboard.press("n")
        settled(page)
    assert Decisions.read(tmp_path / "kpce-decisions").type_verdicts(["a"]) == {"p": False}
    with kpce_ray.review_page(out) as url:
        expect((page := visit(url)).get_by_role("status")).to_contain_text("None of the 1 new edges")
        expect(page.locator("#note")).to_contain_text("for teaching")
        page.keyboard.press("y")
        expect(page.get_by_role("status")).to_contain_text("from 1 of 1 new edges")
