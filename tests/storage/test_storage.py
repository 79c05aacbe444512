import gzip
import http.server
import io
import os
import pickle
import random
import shutil
import ssl
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Thread

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import items, records, write_jsonl
from servers import free_ports

from kpce_ray import KpceError
from kpce_ray.config import load_settings
from kpce_ray.storage import files
from kpce_ray.storage.files import in_parallel, list_files, locate, read_json, write_bytes, write_json
from kpce_ray.storage.locks import exclusive
from kpce_ray.storage.mirror import local_copy

NAMES = ["a.txt", "a b+c%20&?#.txt", "deep/er/云杉.txt"]


def test_files_are_written_listed_moved_and_removed(store):
    for name in NAMES:
        write_bytes(store / "in" / name, b"old")
        write_bytes(store / "in" / name, name.encode())
    write_bytes(store / "inner" / "neighbour", b"")
    assert sorted(list_files(store / "in")) == sorted(NAMES)
    assert [(store / "in").is_dir(), (store / "in").is_file(), (store / "in/a.txt").is_file()] == [True, False, True]

    for name in NAMES:
        files.move(store / "in" / name, store / "out" / name)
        assert (store / "out" / name).read_bytes() == name.encode()
    files.remove_all(store / "out", ["a.txt", "absent"])
    assert sorted(list_files(store)) == sorted(["inner/neighbour", *(f"out/{name}" for name in NAMES[1:])])
    for folder in ("in", "out", "absent"):
        files.remove_tree(store / folder)
    assert list(list_files(store)) == ["inner/neighbour"]
    assert (store / "inner/neighbour").read_bytes() == b""


def test_absent_and_damaged_files_are_told_apart(store):
    assert (read_json(store / "a.json"), list(list_files(store / "a")), (store / "a").is_dir()) == (None, [], False)
    write_json(store / "a.json", {"é": 1})
    assert read_json(store / "a.json") == {"é": 1}
    write_bytes(store / "a.json", b"{")
    with pytest.raises(KpceError, match=r"a\.json is damaged"):
        read_json(store / "a.json")


def test_a_large_file_goes_there_and_back_and_can_be_read_in_parts(store, tmp_path_factory):
    here, content = tmp_path_factory.mktemp("here"), random.Random(0).randbytes(9 * 2**20)
    write_bytes(here / "a/big", content)
    files.copy_tree(here / "a", store / "b")
    files.copy_tree(store / "b", here / "c")
    assert (here / "c/big").read_bytes() == content
    with (store / "b/big").open("rb") as stream:
        stream.seek(-10, os.SEEK_END)
        assert stream.read() == content[-10:]
        stream.seek(5)
        assert stream.read(3) == content[5:8]


def test_more_files_than_one_listing_holds(store):
    names = [str(number) for number in range(1010)]
    files.in_parallel(lambda name: write_bytes(store / name, b""), names)
    assert sorted(list_files(store)) == sorted(names)
    files.remove_tree(store)
    assert not any(list_files(store))


def test_every_input_format_and_the_settings_are_read(store, tmp_path_factory):
    here, rows = tmp_path_factory.mktemp("here"), items(30)
    parquet = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows[:10]), parquet)
    write_bytes(store / "in/1.parquet", parquet.getvalue())
    write_bytes(store / "in/2/2.jsonl.gz", gzip.compress(write_jsonl(here / "2.jsonl", rows[10:15]).read_bytes()))
    for name, form, part in [("3.zip", "zip", rows[15:20]), ("4.tar.gz", "gztar", rows[20:25])]:
        shutil.make_archive(here / name[0], form, here, write_jsonl(here / "a.jsonl", part).name)
        files.copy(here / name, store / "in" / name)
    write_bytes(store / "in/5.jsonl.zst", pa.compress(write_jsonl(here / "a", rows[25:]).read_bytes(), "zstd", True))
    for empty in ("6.jsonl", "_SUCCESS"):
        write_bytes(store / "in" / empty, b"")
    assert [entity.id for entity in records(store / "in")] == [row["id"] for row in rows]
    with pytest.raises(KpceError, match=r"no file or folder .*/i\.$"):
        records(store / "i")


def test_of_eight_runs_that_race_one_gets_the_folder(store):
    def enter(_):
        try:
            return held.enter_context(exclusive(store, lease_seconds=3))
        except KpceError as error:
            return str(error)

    with ExitStack() as held, ThreadPoolExecutor(8) as pool:
        assert list(pool.map(enter, range(8))).count(f"Another run is writing to {store}.") == 7
    with exclusive(store) as confirm:
        confirm()


def test_a_dead_runs_lease_is_taken_over_and_a_cut_off_run_stops(bucket):
    with exclusive(bucket, lease_seconds=0.5) as confirm_first:
        write_bytes(bucket / ".lock", b"the lease of a run that took over, and was then killed")
        with exclusive(bucket, lease_seconds=0.5) as confirm_next:
            confirm_next()
            with pytest.raises(KpceError, match="took over"):
                confirm_first()


def test_a_copy_of_a_folder_follows_its_content(bucket):
    write_bytes(bucket / "a/b", b"1")
    write_bytes(bucket / "_work/c", b"")
    first = local_copy(bucket)
    assert (local_copy(bucket), list(list_files(first))) == (first, ["a/b"])
    write_bytes(bucket / "a/b", b"2")
    assert [(folder / "a/b").read_bytes() for folder in (first, local_copy(bucket))] == [b"1", b"2"]


def test_settings_come_from_s3(s3, bucket):
    write_bytes(bucket / "a.yaml", b"train:\n  seed: 7")
    with s3.exported():
        assert load_settings(f"{bucket}/a.yaml").train.seed == 7


@pytest.mark.parametrize(
    ("url", "changes", "message"),
    [
        ("s3://absent/a", {}, "has no bucket 'absent'"),
        ("s3://kpce/a", {"AWS_ACCESS_KEY_ID": "wrong"}, "does not know the access key"),
        ("s3://kpce/a", {"AWS_SECRET_ACCESS_KEY": "hunter2"}, "refuses the secret key"),
        ("s3://kpce/a", {"AWS_ACCESS_KEY_ID": "hunter2\r"}, "line break"),
        ("s3://kpce/a", {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "no key for S3"),
        ("s3://kpce/a", {"AWS_ENDPOINT_URL": "127.0.0.1:1"}, "AWS_ENDPOINT_URL.* is not a URL"),
        ("s3://me:hunter2@kpce/a", {}, "no host or password"),
        ("gs://kpce/a", {}, "not with gs://"),
    ],
)
def test_a_wrong_setting_is_named_and_no_secret_is(s3, url, changes, message):
    with s3.exported(**changes), pytest.raises(KpceError, match=message) as caught:
        locate(url)
    assert "hunter2" not in str(caught.value)


def test_an_endpoint_that_is_not_s3_is_named(s3):
    closed, other = free_ports(2)
    with http.server.HTTPServer(("127.0.0.1", other), http.server.SimpleHTTPRequestHandler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        for port in (closed, other):
            endpoint = f"http://127.0.0.1:{port}"
            with s3.exported(AWS_ENDPOINT_URL=endpoint), pytest.raises(KpceError, match=f"endpoint {endpoint}"):
                locate("s3://kpce/a")
        server.shutdown()


def test_a_path_carries_its_keys_and_never_shows_them(s3, bucket):
    write_bytes(pickle.loads(pickle.dumps(bucket / "a")), b"1")
    assert (bucket / "a").read_bytes() == b"1"
    assert s3.environment["AWS_SECRET_ACCESS_KEY"] not in f"{bucket} {bucket!r}"


def test_reads_writes_and_the_lock_wait_out_an_outage(s3, bucket):
    content = random.Random(0).randbytes(24 * 2**20)
    with ThreadPoolExecutor() as pool:
        write_bytes(bucket / "big", content)
        with exclusive(bucket, lease_seconds=1) as confirm, (bucket / "big").open("rb") as stream:
            start = stream.read(10)
            s3.stop()
            rest, written = pool.submit(stream.read), pool.submit(write_bytes, bucket / "small", b"1")
            many = pool.submit(in_parallel, lambda number: write_bytes(bucket / f"many/{number}", b"1"), range(64))
            time.sleep(3)
            assert (rest.done(), many.done()) == (False, False)
            s3.start()
            written.result()
            assert len(many.result()) == len(list(list_files(bucket / "many"))) == 64
            confirm()
            assert (start + rest.result() == content, (bucket / "small").read_bytes()) == (True, b"1")


class Recording(http.server.BaseHTTPRequestHandler):
    """An empty bucket that notes each put's headers."""

    def do_GET(self):
        self.answer(b"<ListBucketResult><Name>kpce</Name></ListBucketResult>")

    def do_PUT(self):
        self.server.puts.append(str(self.headers).lower())
        self.answer(b"")

    def answer(self, body):
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def test_another_store_gets_no_checksums_and_its_certificate_travels_with_a_path(s3, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with http.server.HTTPServer(("127.0.0.1", 0), Recording) as server:
        server.socket, server.puts = context.wrap_socket(server.socket, server_side=True), []
        Thread(target=server.serve_forever, daemon=True).start()
        endpoint = {"AWS_ENDPOINT_URL": f"https://127.0.0.1:{server.server_port}"}
        with s3.exported(**endpoint), pytest.raises(KpceError, match="AWS_CA_BUNDLE"):
            locate("s3://kpce/a")
        with s3.exported(**endpoint, AWS_CA_BUNDLE=str(certificate)):
            path = locate("s3://kpce/a")
        certificate.unlink()
        worker = "import pickle, sys, kpce_ray.storage.files as f; f.write_bytes(pickle.load(sys.stdin.buffer), b'1')"
        elsewhere = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "another-node")}
        subprocess.run([sys.executable, "-c", worker], input=pickle.dumps(path), env=elsewhere, check=True, timeout=60)
        server.shutdown()
    [headers] = server.puts
    assert ("checksum" in headers, "aws-chunked" in headers) == (False, False)
