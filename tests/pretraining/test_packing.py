from itertools import islice, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kpce_ray import KpceError
from kpce_ray.nn.encoders import ENGLISH, load_tokenizer
from kpce_ray.nn.tokenizer import PlainTokenizer
from kpce_ray.pretraining.corpus import folder as corpus
from kpce_ray.pretraining.corpus.chunk import to_segments
from kpce_ray.pretraining.corpus.mentions import LinkedText
from kpce_ray.pretraining.corpus.packing import LinkedMention, Segment, pack
from kpce_ray.tables.dumps.tally import TallyManifest

WORDS = ["Orsa", "Veltrissimo", "painted.", "The", "北京", "𠮷", "café", "[SEP]", "e\u0301", "a,b"]


@pytest.fixture(scope="module")
def tokenizer():
    return PlainTokenizer(load_tokenizer(ENGLISH.name))


@given(
    st.lists(st.tuples(st.lists(st.sampled_from(WORDS), min_size=1, max_size=3), st.booleans())), st.integers(16, 40)
)
def test_no_token_is_lost_and_no_mention_is_cut(tokenizer, phrases, size):
    text, mentions = "", []
    for words, is_mention in phrases:
        phrase = " ".join(words)
        mentions += [LinkedMention(len(text), len(text) + len(phrase), phrase)] if is_mention else []
        text += f"{phrase} "
    linked = LinkedText(text, mentions, "a", 1)
    segments = to_segments(linked, tokenizer, size)
    assert [token for segment in segments for token in segment.ids[1:-1]] == tokenizer.ids(text)
    assert all(len(it.ids) <= size and (it.ids[0], it.ids[-1]) == (101, 102) for it in segments)
    found = [(entity, it.ids[start:end].tolist()) for it in segments for start, end, entity in it.mentions]
    assert (found, linked.rejects) == ([(entity, tokenizer.ids(entity)) for _, _, entity in mentions], [])


def test_cuts_fall_between_sentences_and_impossible_mentions_are_set_aside(tokenizer):
    text = "One two three four five six seven eight nine. Ten and more and more and more words."
    linked = LinkedText(
        text, [LinkedMention(0, len(text), "long"), LinkedMention(3, 4, "space"), LinkedMention(46, 49, "ten")], "a", 7
    )
    first, second = to_segments(linked, tokenizer, 16)
    assert (len(first.ids), first.mentions, second.mentions) == (12, [], [(1, 2, "ten")])
    assert [(it.line, it.reason[:22]) for it in linked.rejects] == [
        (7, "a mention does not fit"),
        (7, "a mention has no token"),
    ]


@given(st.lists(st.integers(1, 32)))
def test_rows_hold_every_segment_and_no_two_would_fit_in_one(lengths):
    rows = pack([Segment(np.full(length, number), []) for number, length in enumerate(lengths)], 32)
    assert sorted(segment.ids[0] for row in rows for segment in row) == list(range(len(lengths)))
    sizes = sorted(sum(len(segment.ids) for segment in row) for row in rows)
    assert all(size <= 32 for size in sizes)
    assert all(one + other > 32 for one, other in pairwise(sizes))


def test_a_stream_has_each_row_once_an_epoch_and_resumes_anywhere(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus, "_FILES_MIXED", 2)
    files = {}
    for start, stop in pairwise([0, 1, 6, 8, 15, 20]):
        files |= corpus.write_rows(tmp_path, str(start), [[Segment(np.array([n]), [])] for n in range(start, stop)])
    stored = corpus.Corpus(tmp_path, TallyManifest(files=files, counts={"rows": 20}, records={}, rejects={}))

    def read(skip):
        return [corpus.to_segment(row[0]).ids[0] for row in islice(stored.stream(3, skip), 60 - skip)]

    whole = read(0)
    assert [sorted(whole[start : start + 20]) for start in (0, 20, 40)] == [list(range(20))] * 3
    assert whole[:20] != whole[20:40]
    assert all(read(skip) == whole[skip:] for skip in range(45))
    corpus.write_rows(tmp_path, "0", [[Segment(np.array([99]), [])]])
    with pytest.raises(KpceError, match="replaced while it was in use"):
        read(0)
