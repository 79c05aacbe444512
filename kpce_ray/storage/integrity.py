"""Detects a stored file that is missing or cut short, without reading all of it."""

import json
import os

from kpce_ray.errors import damage_in
from kpce_ray.storage.files import Location


def check_whole(file: Location, remedy: str) -> None:
    with damage_in(file, remedy):
        if not file.is_file():
            raise ValueError("it is missing")
        with file.open("rb") as stream:
            if file.name.endswith(".parquet"):
                import pyarrow.parquet as pq

                pq.read_metadata(stream)
            elif file.name.endswith(".json"):
                json.load(stream)
            elif file.name.endswith(".safetensors"):
                header = json.loads(stream.read(length := min(int.from_bytes(stream.read(8), "little"), 10**8)))
                size = max((tensor.get("data_offsets", [0])[-1] for tensor in header.values()), default=0)
                if stream.seek(0, os.SEEK_END) != 8 + length + size:
                    raise ValueError("it is not as long as its header says")
