"""The texts here are model-written and invented."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kpce_ray.languages.visible import visible

SHOWN = {
    '<p><b>Lume</b> is a coastal <a href="/wiki/City" title="a > b">city</a>.</p>': "Lume is a coastal city.",
    "A&nbsp;novelist and R&amp;B, R&#38;B or R&amp;amp;B singer": "A novelist and R&B, R&B or R&B singer",
    "A [[director]] and [[Poetry|poet]], with [[song]]s in [[1975]]": "A director and poet, with songs in 1975",
    "[[File:A.jpg|thumb|A [[port]]]]'''Lume''' is a ''port''.[[Category:Ports]]": "Lume is a port.",
    "'''''Lume''''' is a [https://example.org port] [town](https://example.org/a_(b)).": "Lume is a port town.",
    "<h1>Lume</h1><P>A port<BR>town</P><ul><li>old<li>small</ul>": "Lume\n\nA port town\n\nold\n\nsmall",
    "A port<ref name=a>A book.</ref><!-- a city --><script>a<b</script> town<ref name=a />": "A port town",
    'A <span style="display: none"><span>1</span>2</span>port <span title="a hidden b">town</span>': "A port town",
    "&lt;p&gt;An R&amp;amp;B &lt;b&gt;singer&lt;/b&gt;&lt;/p&gt;": "An R&B singer",
    "<p>List<String> has a &lt;b&gt; and nov&shy;els</p>": "List<String> has a <b> and novels",
    "<jats:p>A <italic>port</italic></jats:p><jats:p>B</jats:p>": "A port\n\nB",
    "Lume is a <i>port town": "Lume is a port town",
    "<![CDATA[A port]]>": "A port",
    "<p> </p>": "",
    "<p>If 0<p and, so, q>1 or a<b (see note) and c>d</p>": "If 0<p and, so, q>1 or a<b (see note) and c>d",
    '<a href=/w?title=City&amp;x=1>A</a> <a href=\\"/Port\\" title=\\"Port city\\">port</a>': "A port",
    '<div _ng-c1="" :class="x" @click="y"><a href=""http://x"" title="X"">A port</a></div>': "A port",
    '<script>for(i=0;i<n;i++){x="c"}</script><p>A town</p>': "A town",
    '<p>If x<y and z="a. A <b>coastal</b> city.</p>': 'If x<y and z="a. A coastal city.',
    "The <script> tag is an <b>element</b>": "The tag is an element",
    '<!DOCTYPE html>If x<y,\na <a\nhref="?a&b" title="a < b">port</a><!-- <b>a</b> > b -->.': "If x<y, a port.",
    "<p>See <http://example.org/> or <ann@example.org>, as <!b> and <![x]> say<i hidden>x</i></p>": (
        "See <http://example.org/> or <ann@example.org>, as <!b> and <![x]> say"
    ),
    "If x<y it's a <b>port</b>, and <!-- is no <i>comment</i>": "If x<y it's a port, and <!-- is no comment",
}
CLEAN = [
    "If a < b and b > c, or a<b and c>d,  then\n it holds. ",
    "List<String>, Map<K, V>, Set<Object>, vector<int>, Ref<b>s and Box<T> are types.",
    "For 0<a and f='x', b>1 holds, as in <3 x=\"<![a]>\">.",
    "The <div> element, like <a>, is a tag.",
    "AT&T; R&D; Q&A & more at example.org/?a=1&copy=2",
    "It is grate [sic] [1], as x[[1]], [[1, 2], [3, 4]], [[ -f a ]] and [[:alpha:]] show.",
    "f''(x) and g''(x) are 5'11'' tall, as `` he '' and `` she '' say. Write to <ann@example.org>.",
]


@pytest.mark.parametrize("text", SHOWN)
def test_markup_reads_as_it_is_shown(text):
    assert visible(text).text == SHOWN[text]


@pytest.mark.parametrize("text", CLEAN)
def test_clean_text_is_unchanged(text):
    assert visible(text) == (text, ())


def test_offsets_lead_back_to_the_text_as_given():
    text = "<p>𠮷 is an&nbsp; <b>R&amp;B</b> [[Singing|singer]] in a caf&eacute;.</p>"
    shown = visible(text)
    for phrase, written in {"R&B singer": "R&amp;B</b> [[Singing|singer", "café": "caf&eacute;", "𠮷": "𠮷"}.items():
        start, end = shown.given(first := shown.text.index(phrase), first + len(phrase))
        assert (text[start:end], shown.seen(start, end)) == (written, (first, first + len(phrase)))


PIECES = "<b> </b> <p> <ref> </ref> <br> &amp; &#32; &shy; [[ ]] | '' < & a b".split()


@given(st.lists(st.sampled_from([*PIECES, " ", "\n", "x", "y"]), max_size=25).map("".join))
def test_every_letter_leads_to_itself_and_back(text):
    shown = visible(text)
    for place in (place for place, letter in enumerate(shown.text) if letter in "xy"):
        start, end = shown.given(place, place + 1)
        assert (text[start:end], shown.seen(start, end)) == (shown.text[place], (place, place + 1))


@pytest.mark.parametrize(
    "piece",
    [
        "<!--",
        '<a b="',
        "<a b ",
        "[[a|",
        "[[File:",
        "[a](http://",
        " '''a",
        "&amp;",
        "]]><",
        "<![CDATA[",
        "<a b='>",
        "</",
        "<?",
        '<x" a="',
    ],
)
def test_unclosed_markup_takes_linear_time(piece):
    began = time.process_time()
    visible(piece * 40_000)
    assert time.process_time() - began < 3
