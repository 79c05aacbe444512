"""`kpce link`, on a model-written hierarchy."""

import pytest
from graph_helpers import entity, read_csv, run, write_output
from helpers import table

from kpce_ray import KpceError
from kpce_ray.storage.files import write_bytes

CLASSES = """Our classes
ID;Label;Aliases;Parents;Description
person;person;;writer;
writer;writer;author;person;
novelist;novelist;;writer;
singer;singer;;music;
music;musician;;;
metal;metal;;matter;
matter;substance;;;
baton;conductor;;music;
wire;conductor;;matter;
river;river;;;
"""


@pytest.fixture
def linked(tmp_path):
    def link(pairs, classes=CLASSES):
        write_bytes(tmp_path / "classes.csv", classes.encode())
        run("link", write_output(tmp_path / "out", pairs), "--classes", tmp_path / "classes.csv")
        edges = table(tmp_path / "out/links", "edges")
        return {(it["entity_id"], it["concept"]): (it["class_id"], it["match"], it["status"]) for it in edges}

    return link


def test_edges_are_known_implied_or_new(linked):
    assert linked(
        [
            entity("a", "Novelists and Author", "Novelists", "Author", held=["novelist"]),
            entity("b", "American novelist", "American novelist", "novelist", held=["writer"]),
            entity("c", "author and gizmo", "author", "gizmo", held=["writer"]),
            entity("d", "river of ice and river delta", "river of ice", "river delta"),
        ]
    ) == {
        ("a", "Novelists"): ("novelist", "label", "known"),
        ("a", "Author"): ("writer", "alias", "implied"),
        ("b", "American novelist"): ("novelist", "head", "new"),
        ("b", "novelist"): ("novelist", "label", "new"),
        ("c", "author"): ("writer", "alias", "known"),
        ("c", "gizmo"): (None, "none", "new"),
        ("d", "river of ice"): ("river", "head", "new"),
        ("d", "river delta"): (None, "none", "new"),
    }


def test_the_topic_chooses_between_homonyms_or_nothing_does(linked):
    found = linked(
        [
            *(entity(f"{topic}?", "conductor", topic=topic) for topic in ("arts", "physics", "maps")),
            *(
                entity(t, phrase, topic=t)
                for t, phrase in [("arts", "singer"), ("physics", "metal"), ("maps", "river")]
            ),
        ]
    )
    assert [found[f"{topic}?", "conductor"][:2] for topic in ("arts", "physics", "maps")] == [
        ("baton", "label"),
        ("wire", "label"),
        (None, "ambiguous"),
    ]


def test_nesting_gives_subclasses_and_unlinked_concepts_are_candidates(linked, tmp_path):
    pairs = [entity(str(n), "American novelist", "American novelist", "novelist") for n in range(2)]
    linked([*pairs, entity("f", "species of frog", "species of frog", "species", "frog")])
    assert [tuple(row.values()) for row in table(tmp_path / "out/links", "subclasses")] == [
        ("American novelist", "novelist", 2),
        ("species of frog", "species", 1),
    ]
    first, *others = read_csv(tmp_path / "out/links/candidates.csv")
    assert (tuple(first.values()), len(others)) == (("American novelist", "2", "novelist"), 3)


def test_links_of_an_earlier_output_are_not_exported(linked, tmp_path):
    linked([entity("a", "river")])
    write_output(tmp_path / "out", [entity("a", "singer")], model="b")
    with pytest.raises(KpceError, match="Run `kpce link` again"):
        run("export", tmp_path / "out", "--format", "csv", "--out", tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        ("id,label\na,x\na,y\n", "several rows"),
        ("id,label\n,x\n", "line 2"),
        ("a,b\n", "label"),
        ("id,label\n", "no rows"),
    ],
)
def test_bad_classes_are_refused(linked, classes, message):
    with pytest.raises(KpceError, match=message):
        linked([entity("a", "river")], classes)
