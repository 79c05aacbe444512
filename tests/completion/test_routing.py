import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kpce_ray.completion import routing

DIGESTS = st.lists(st.integers(-20, 20) | st.sampled_from([-(2**63), 2**63 - 1]), max_size=12)
SCHEMA = pa.schema({"digest": pa.int64(), "place": pa.list_(pa.int64())})


@given(st.lists(DIGESTS, max_size=6), st.lists(DIGESTS, min_size=1, max_size=6), st.sampled_from([1, 300, 2**20]))
def test_each_shard_gets_the_first_row_of_each_of_its_texts(files, shards, held):
    rows = [[{"digest": it, "place": [file, row]} for row, it in enumerate(own)] for file, own in enumerate(files)]
    first = {it["digest"]: it for it in reversed([row for own in rows for row in own])}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(routing, "_HELD_BYTES", held)
        patch.setattr(routing, "_GROUP_ROWS", 9)
        tables, wanted = (pa.Table.from_pylist(it, SCHEMA) for it in rows), [np.array(it, np.int64) for it in shards]
        found = [(shard, it.sort_by("digest").to_pylist()) for shard, it in routing.routed(tables, wanted)]
    expected = [(shard, [first[it] for it in sorted(first.keys() & own)]) for shard, own in enumerate(shards)]
    assert sorted(found, key=lambda it: it[0]) == [it for it in expected if it[1]]
