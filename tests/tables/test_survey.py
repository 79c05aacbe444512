import gzip
import json
import tarfile
import tracemalloc

import pytest
from helpers import items, write_jsonl

from kpce_ray import KpceError
from kpce_ray.config import InputSettings
from kpce_ray.tables.shards import ShardSummary, Survey, read_shards, sample_rank
from kpce_ray.tables.sources import find_sources


def shards(path, settings):
    return (
        s for number, source in enumerate(find_sources(path, settings)) for s in read_shards(number, source, settings)
    )


def survey(path, **options):
    settings = InputSettings(**options)
    return Survey(find_sources(path, settings), settings, [*map(ShardSummary.of, shards(path, settings))])


def test_a_repeated_id_is_named_with_both_places(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", items(5))
    write_jsonl(tmp_path / "b.jsonl", items(4)[3:])
    with pytest.raises(KpceError, match=r"'3' is repeated: a\.jsonl line 4 and b\.jsonl line 1.*kpce import"):
        survey(tmp_path)


def test_only_an_input_with_markup_has_a_fingerprint_for_it(tmp_path):
    assert not survey(write_jsonl(tmp_path / "a.jsonl", items(3, "R&B song"))).markup_fingerprint
    assert survey(write_jsonl(tmp_path / "b.jsonl", items(3, "R&amp;B song"))).markup_fingerprint


def test_the_reject_rate_is_a_limit(tmp_path):
    file = write_jsonl(tmp_path / "a.jsonl", [*items(9), "junk"])
    assert survey(file, max_reject_rate=0.1).rejects == 1
    with pytest.raises(KpceError, match=r"(?s)1 of 10 records.*input\.max_reject_rate.*line 10"):
        survey(file)


def test_an_empty_input_is_an_error(tmp_path):
    with pytest.raises(KpceError, match="no entities"):
        survey(write_jsonl(tmp_path / "a.jsonl", []))


def test_the_fingerprint_follows_content_and_not_place(tmp_path):
    first, moved, other = (
        survey(write_jsonl(tmp_path / folder / "a.jsonl", items(3, concept))).fingerprint
        for folder, concept in [("x", "saw"), ("y", "saw"), ("z", "axe")]
    )
    assert first == moved != other


def test_the_sample_prefers_entities_with_concepts(tmp_path):
    rows = [row | {"concepts": ["tool"] * (n % 10 == 0)} for n, row in enumerate(items(100))]
    file = write_jsonl(tmp_path / "a.jsonl", [*rows, {"id": "blank", "concepts": ["tool"]}])
    cutoff, size = survey(file).sample(15)
    chosen = [e for shard in shards(file, InputSettings()) for e in shard.entities if sample_rank(e) <= cutoff]
    assert (size, len(chosen), sum(bool(entity.concepts) for entity in chosen)) == (15, 15, 10)
    assert survey(file).sample(1000)[1] == 100


@pytest.mark.parametrize("name", ["big.jsonl.gz", "big.tar.gz"])
def test_a_big_file_streams_in_bounded_memory(tmp_path, name):
    limit, lines = 32 * 2**20, 32_000
    plain = tmp_path / "big.jsonl"
    with plain.open("w") as file:
        for number in range(lines):
            file.write(json.dumps({"abstract": "word " * (10**6 if number == 7 else 850)}) + "\n")
    assert plain.stat().st_size > 4 * limit
    if "tar" in name:
        with tarfile.open(tmp_path / name, "w:gz", compresslevel=1) as tar:
            tar.add(plain, plain.name)
    else:
        (tmp_path / name).write_bytes(gzip.compress(plain.read_bytes(), 1))
    tracemalloc.start()
    sizes = [len(shard.entities) for shard in shards(tmp_path / name, InputSettings())]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (sum(sizes), max(sizes)) == (lines, 500)
    assert peak < limit
