"""An invented, model-written graph whose abstracts never name their classes."""

import random

from helpers import PRECISION

DOINGS = {
    "vessel": ["sails from the harbour", "carries cargo across the sea", "was launched at the shipyard"],
    "aircraft": ["flies at high altitude", "has two jet engines on its wings", "lands on short runways"],
    "bird": ["nests in trees and lays eggs", "has bright feathers", "sings at dawn with its beak open"],
    "fish": ["swims over coral reefs", "has gills, fins and scales", "spawns in cold streams"],
    "dessert": ["is baked with sugar and cream", "is served sweet after dinner", "is topped with chocolate"],
}
PARENTS = {"vessel": "craft", "aircraft": "craft", "bird": "animal", "fish": "animal", "dessert": "food"}
PARENTS |= {"lighthouse": None, "craft": None, "animal": None, "food": None}
CLASSES = [{"id": f"K-{name}", "label": name, "parents": [f"K-{it}"] if it else []} for name, it in PARENTS.items()]
TYPED = ["extractor.layers=1", "extractor.max_steps=40", "extractor.batch_size=8", "classifier.min_steps=60"]
TYPED += ["types.epochs=2", "types.min_steps=0", "train.validation_share=0.2", "topics.min_topics=2", PRECISION]


def typed_rows(count=500, seed=0, hidden=False):
    """Each row has its class in `truth`, and also in `concepts` unless that is `hidden`."""
    generator, rows = random.Random(seed), []
    for number in range(count):
        kind = generator.choice(sorted(DOINGS))
        name = "".join(generator.sample("ka lo mi ren su tor va zel".split(), 3)).title()
        first, second = generator.sample(DOINGS[kind], 2)
        opening = (
            f"{name} is a {generator.choice(['local', 'modern', 'rare'])} {generator.choice(['sight', 'wonder'])}."
        )
        abstract = f"{opening} It {first}, and it {second}."
        row = {"id": f"{seed}-{number}", "name": name, "abstract": abstract, "truth": f"K-{kind}"}
        rows.append(row | {"concepts": [] if hidden else [kind]})
    return rows
