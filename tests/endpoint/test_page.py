"""The try-it page, on the real application with planted results."""

import hashlib
from contextlib import contextmanager

import pytest
from page_helpers import PHONE, assert_fits, phone
from playwright.sync_api import expect

from kpce_ray.config import ServeSettings
from kpce_ray.endpoint.app import create_app
from kpce_ray.execution.listening import listening
from kpce_ray.records import Concept, Result, Type

TOKEN = "a-token-for-the-tests"
READ = "😀 Ada is an R&amp;B singer. " + "Records of the period are scarce. " * 580
TEXT = READ + "<b>Later</b> she was a painter. " * 100
FOUND = (Concept("R&B singer", 12, 26, 0.97), Concept("singer", 20, 26, 0.91))
RESULT = Result("truncated", "music", FOUND, FOUND, len(READ), True, (Type("Q1", "<i>musician", 0.99, 20, 26),))


@contextmanager
def serving():
    async def extract(entities):
        [entity] = entities
        if entity.language == "ko":
            return [Result("unreadable_text", language="ko")]
        return [RESULT if entity.abstract == TEXT else Result("no_concepts", "other", language=entity.language or "en")]

    app = create_app(extract, ServeSettings(), hashlib.sha256(TOKEN.encode()).hexdigest(), 0.5, 0.935)
    with listening(app) as port:
        yield f"http://127.0.0.1:{port}/"


@pytest.fixture(scope="module")
def page():
    with phone() as page:
        yield page


def ask(page, abstract=None, token=None):
    for label, value in {"Abstract": abstract, "Token": token}.items():
        if value is not None:
            page.get_by_label(label).fill(value)
    page.get_by_role("button").click()


@pytest.mark.browser
def test_the_token_is_asked_for_checked_and_kept_out_of_addresses_and_storage(page):
    addresses, status = [], page.get_by_role("status")
    page.on("request", lambda request: addresses.append(request.url))
    with serving() as url:
        page.goto(url)
        expect(page.get_by_label("Token")).to_be_hidden()
        ask(page, "It rains.")
        expect(status).to_contain_text("needs its token")
        expect(page.get_by_label("Token")).to_be_focused()
        for wrong in ("another-token-than-that", "密码"):
            ask(page, token=wrong)
            expect(status).to_contain_text("That token is wrong")
            expect(page.locator("#result")).to_be_hidden()
        ask(page, token=f" {TOKEN} ")
        expect(page.locator("#concepts")).to_have_text("No phrase reaches the threshold.")
        assert (status.text_content(), page.get_by_label("Token").get_attribute("type")) == ("", "password")
    assert TOKEN not in "".join(addresses) + page.evaluate("JSON.stringify([localStorage, sessionStorage])")
    ask(page)
    expect(status).to_contain_text("start it again with kpce serve")
    expect(page.locator("#result")).to_be_hidden()


@pytest.mark.browser
def test_a_long_abstracts_answer_comes_first_and_the_end_of_reading_is_marked(page):
    with serving() as url:
        page.goto(url)
        ask(page, TEXT)
        ask(page, token=TOKEN)
        expect(page.locator("#concepts b")).to_have_text(["R&B singer", "singer"])
    expect(page.locator("#types li > *")).to_have_text(["<i>musician", "score 0.99", "singer"])
    expect(page.locator("#thresholds")).to_have_text(", which is 0.5 for concepts and 0.935 for types")
    for part in ("#concepts", "#types"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    assert page.evaluate("document.documentElement.scrollHeight") < 2 * PHONE["height"]
    assert [page.locator(it).text_content() for it in ("#text", "#text > mark")] == [TEXT, "R&amp;B singer"]
    assert page.locator("#unread").text_content() == TEXT.removeprefix(READ)
    expect(page.locator("#unread")).not_to_be_in_viewport()
    page.get_by_text("Show where reading stopped").click()
    expect(page.locator("#unread")).to_be_in_viewport()
    assert_fits(page)


@pytest.mark.browser
def test_the_language_can_be_given_and_one_that_is_not_read_is_named(page):
    with serving() as url:
        page.goto(url)
        ask(page, "It rains.")
        ask(page, token=TOKEN)
        expect(page.locator("#read-as")).to_have_text("The abstract was read as English (en).")
        page.get_by_label("Language").fill("deu")
        ask(page)
        expect(page.locator("#read-as")).to_contain_text("German (de)")
        page.get_by_label("Language").fill("ko-KR")
        ask(page)
        expect(page.get_by_role("status")).to_contain_text("in Korean (ko), which this model does not read")
        expect(page.locator("#result")).to_be_hidden()
