import shutil
from contextlib import contextmanager

from helpers import need
from playwright.sync_api import sync_playwright

PHONE = {"width": 360, "height": 740}
# The words that are drawn on two lines, though each would fit on a phone's line.
_BROKEN_WORDS = """() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), broken = [];
  while (walker.nextNode()) {
    if (walker.currentNode.parentElement.closest("pre, dd, script")) continue;
    for (const word of walker.currentNode.data.matchAll(/(?<![^ ])[A-Za-z]{2,24}(?![^ ])/g)) {
      const range = new Range();
      range.setStart(walker.currentNode, word.index);
      range.setEnd(walker.currentNode, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map((it) => it.top)).size > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""


@contextmanager
def chromium():
    program = need(shutil.which("chromium"), "Chromium is missing: run `apt-get install chromium`")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextmanager
def phone():
    """A page of Chromium that is as narrow as a phone."""
    with chromium() as launched:
        yield launched.new_page(viewport=PHONE)


def assert_fits(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert page.evaluate(_BROKEN_WORDS) == []
