"""Which class an entity's known concept stands for. The entities are invented."""

import pytest

from kpce_ray.concept_head.classes import ClassIndex, ModelClass
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.records import Entity
from kpce_ray.training.types.plan import _classes_in


@pytest.mark.parametrize(
    ("language", "label", "spelling", "other"), [("fr", "cour", "Cour", "cours"), ("de", "Kur", "kur", "Kurs")]
)
def test_a_word_that_ends_in_s_is_not_an_english_plural(language, label, spelling, other):
    classes = ClassIndex([ModelClass("1", label), ModelClass("2", "writer")])
    assert [classes.of([it], (), language) for it in (spelling, other, "writers")] == [{0}, set(), {1}]
    assert classes.of([other], (), "en") == {0}
    sample = [Labelled.blank(Entity("1", "A", "A", (label, other, label), language=language))]
    assert {it.label for it in _classes_in(sample)} == {label, other}
