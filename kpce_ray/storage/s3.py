"""An object or prefix on S3, with the part of `pathlib.Path` that reading needs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO, Any, Literal

import regex

from kpce_ray.errors import KpceError
from kpce_ray.storage.s3_client import Access


@dataclass(frozen=True)
class S3Path:
    bucket: str
    key: str
    access: Access

    @classmethod
    def connect(cls, url: str) -> "S3Path":
        """Parse `s3://bucket/key`, and check within seconds that the endpoint, bucket and credentials are right."""
        bucket, _, key = url.partition("://")[2].partition("/")
        if not regex.fullmatch(r"[A-Za-z0-9._-]{1,255}", bucket):
            raise KpceError("An S3 path is s3://bucket/key, with no host or password. Those go in AWS_* variables.")
        path = cls(bucket, key.strip("/"), Access.of_this_process())
        path.access.client(patient=False).list_objects_v2(Bucket=bucket, Prefix=path._prefix, MaxKeys=1)
        return path

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"

    def __truediv__(self, name: str) -> "S3Path":
        return replace(self, key=self._prefix + name)

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def client(self) -> Any:
        return self.access.client()

    @property
    def address(self) -> dict[str, str]:
        """The arguments that name this object in a request."""
        return {"Bucket": self.bucket, "Key": self.key}

    @property
    def _prefix(self) -> str:
        return f"{self.key}/" if self.key else ""

    def is_file(self) -> bool:
        try:
            # Some servers answer for a folder as if it were an object.
            return bool(self.key) and "directory" not in self.client.head_object(**self.address).get("ContentType", "")
        except self.client.exceptions.ClientError:
            return False

    def is_dir(self) -> bool:
        return next(self.versions(), None) is not None

    def versions(self) -> Iterator[tuple[str, str]]:
        """The name and ETag of every object below, without the markers that consoles and Hadoop leave for folders."""
        for page in self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=self._prefix):
            for found in page.get("Contents", ()):
                if not found["Key"].endswith(("/", "_$folder$")):
                    yield found["Key"].removeprefix(self._prefix), found["ETag"]

    def subfolders(self) -> list[str]:
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.bucket, Prefix=self._prefix, Delimiter="/"
        )
        return [it["Prefix"].removeprefix(self._prefix)[:-1] for page in pages for it in page.get("CommonPrefixes", ())]

    def open(self, mode: Literal["rb"]) -> IO[bytes]:
        """Open a seekable stream. If its connection breaks, it reconnects and goes on from the same byte."""
        from smart_open.s3 import Reader

        stream: Any = Reader(self.bucket, self.key, client=self.client, defer_seek=True)
        return stream

    def read_bytes(self) -> bytes:
        try:
            with self.open("rb") as stream:
                return stream.read()
        except OSError as error:
            if isinstance(error.__cause__, self.client.exceptions.NoSuchKey):
                raise FileNotFoundError(f"There is no file {self}.") from None
            raise
