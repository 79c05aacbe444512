import csv
import io

from typer.testing import CliRunner

from kpce_ray import Concept, Result
from kpce_ray.cli.app import app
from kpce_ray.data.output import Output
from kpce_ray.data.shards import Shard
from kpce_ray.data.tables import shard_tables
from kpce_ray.records import Entity
from kpce_ray.storage.files import write_bytes

AWKWARD = '=HYPERLINK("x") \\n \\ <b>O\'Hara</b>,\n"two"\tlines'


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


def write_output(out, pairs, model="a", rejects=()):
    entities, results = zip(*pairs, strict=True)
    output = Output(out, {"input": str(len(entities)), "model": model, "settings": "a"})
    output.begin(overwrite=True)
    receipt = output.save("0-0", shard_tables(Shard("", [*entities], [*rejects]), results))
    output.publish(len(entities), len(rejects), [receipt], {"threshold": 0.5, "candidate_floor": 0.05}, lambda: None)
    return out


def read_csv(file):
    return [*csv.DictReader(io.StringIO(file.read_bytes().decode("utf-8-sig"), newline=""))]


def write_csv(file, rows, **dialect):
    content = io.StringIO()
    writer = csv.DictWriter(content, rows[0], **dialect)
    writer.writeheader()
    writer.writerows(rows)
    write_bytes(file, content.getvalue().encode("utf-8-sig"))
    return file
