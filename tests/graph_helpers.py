import csv
import io
from dataclasses import replace

from typer.testing import CliRunner

from kpce_ray import Concept, Result
from kpce_ray.cli.app import app
from kpce_ray.completion.refresh import Refresh
from kpce_ray.concept_head.classes import ClassIndex
from kpce_ray.concept_head.expectation import Expectation
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.folder import OutputFolder
from kpce_ray.outputs.tables import entity_rows, tables_of_rows
from kpce_ray.outputs.writer import OutputWriter
from kpce_ray.records import Entity, Type
from kpce_ray.storage.files import write_bytes
from kpce_ray.tables.shards import Shard

AWKWARD = '=HYPERLINK("x") \\n \\ <b>O\'Hara</b>,\n"two"\tlines'


def shard_tables(shard, results, threshold, type_threshold=None, classes=None):
    rows = entity_rows(shard.entities, results, classes or ClassIndex())
    return tables_of_rows(rows, shard.rejects, threshold, type_threshold)


def run(*arguments):
    """A command that needs no Ray, in this process."""
    done = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def entity(key, phrase, *concepts, name=None, held=(), topic="things", score=0.9):
    """An entity that "is a `phrase`", and a result with those of its words that are given."""
    name = name or f"Name {key}"
    text = f"Some say otherwise. {name} is a {phrase}. It is old."
    starts = {concept: text.rindex(concept, 0, len(text) - 12) for concept in concepts or [phrase]}
    found = tuple(Concept(concept, start, start + len(concept), score) for concept, start in starts.items())
    return Entity(key, name, text, tuple(held)), Result("ok", topic, found, found, len(text))


def stating(key, name, text, *concepts, score=0.9, **graph):
    """An entity with any abstract, and a result with the last place of each of the concepts in it."""
    starts = {concept: text.rindex(concept) for concept in concepts}
    found = tuple(Concept(concept, start, start + len(concept), score) for concept, start in starts.items())
    held = (*graph.pop("held", ()), *graph.get("instance_of", ()), *graph.get("subclass_of", ()))
    return Entity(key, name, text, held, **graph), Result("ok", "things", found, found, len(text))


def typed(pair, classes, *ids, score=0.9, **scores):
    """Add types to an entity's result. Their evidence is the sentence that names the entity."""
    own, result = pair
    scores = {classes.places[key]: it for key, it in (dict.fromkeys(ids, score) | scores).items()}
    start = own.abstract.index(own.name)
    end = own.abstract.index(".", start + len(own.name)) + 1
    found = []
    for place, value in sorted(scores.items(), key=lambda it: -it[1]):
        below = max((it for key, it in scores.items() if place in classes.lineage(key) - {key}), default=0)
        found.append(Type(classes[place].id, classes[place].label, value, start, end, below))
    return own, replace(result, type_candidates=tuple(found))


def write_output(out, pairs, model="a", rejects=(), previous=None, classes=None, max_removed=1):
    """An output with planted results. With `previous`, it is a refresh of that. Types need their `classes`."""
    entities, results = zip(*pairs, strict=True)
    shard = Shard("", [*entities], [*rejects])
    refresh = previous and Refresh.of(FinishedOutput.open(previous), out, max_removed)
    output = OutputWriter(OutputFolder(out, {"input": shard.digest(), "model": model, "settings": "a"}))

    def build(_):
        receipts = [output.save("0-0", shard_tables(shard, results, 0.5, 0.8 if classes else None, classes))]
        receipts += [refresh.changes(output, receipts)] if refresh else []
        settings, origin = {"threshold": 0.5, "candidate_floor": 0.05}, refresh.origin if refresh else {}
        settings |= {"type_threshold": 0.8} if classes else {}
        expected = Expectation(0.8, 0.97, 0.9, 0.95) if classes else None
        return output.manifest(len(entities), len(rejects), receipts, settings, origin, expected)

    output.target.ensure(build, overwrite=True)
    return out


def link(out, classes):
    write_bytes(file := out / "classes-given.csv", classes.encode())
    run("link", out, "--classes", file)
    return out


def export(out, form, *options):
    """The text of an export."""
    run("export", out, "--format", form, "--out", out / f"export.{form}", "--overwrite", *options)
    return (out / f"export.{form}").read_bytes().decode("utf-8-sig")


def exported_pairs(out, *options):
    return {(row["entity_name"], row["concept"]) for row in csv.DictReader(io.StringIO(export(out, "csv", *options)))}


def decide(out, *verdicts):
    """Each verdict is an entity's id, a concept, and yes or no."""
    rows = [dict(zip(["entity_id", "concept", "verdict"], verdict, strict=True)) for verdict in verdicts]
    return run("review", out, "--verdicts", write_csv(out / "verdicts.csv", rows))


def read_csv(file):
    return [*csv.DictReader(io.StringIO(file.read_bytes().decode("utf-8-sig"), newline=""))]


def write_csv(file, rows, **dialect):
    content = io.StringIO()
    writer = csv.DictWriter(content, rows[0], **dialect)
    writer.writeheader()
    writer.writerows(rows)
    write_bytes(file, content.getvalue().encode("utf-8-sig"))
    return file
