"""`kpce serve`, as a process with its own Ray."""

import asyncio
import hashlib
import json
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict
from types import SimpleNamespace

import aiohttp
import httpx2 as httpx
import psutil
import pytest
from fastapi.testclient import TestClient
from helpers import COMMAND, SAMPLE, items, kpce, own_ray, records, table
from page_helpers import chromium
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families
from servers import descendants, free_ports, kill_family, wait_for
from type_helpers import typed_rows

import kpce_ray
from kpce_ray.cluster.deployments import run_together
from kpce_ray.config import ServeSettings
from kpce_ray.endpoint.app import create_app
from kpce_ray.records import Entity, Result

TOKEN = "a-token-for-the-tests"
PELL = {"entities": [{"id": "p", "name": "Pell Tower", "abstract": "Pell Tower is a lighthouse."}]}
FILLER = "Records of the period are scarce and often disagree. "


@pytest.fixture(scope="module")
def server(model):
    [port] = free_ports(1)
    command = [*COMMAND, "serve", "--model", model, "--port", str(port), "--set", "serve.max_requests=48"]
    process = subprocess.Popen(command, env=own_ray() | {"KPCE_TOKEN": TOKEN}, stdout=subprocess.PIPE, text=True)
    try:
        url, headers = f"http://127.0.0.1:{port}", {"Authorization": f"Bearer {TOKEN}"}
        assert url in process.stdout.readline()
        with httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False) as client:
            yield SimpleNamespace(url=url, port=port, headers=headers, client=client, pid=process.pid)
        family = descendants(process.pid)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        wait_for(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in family), 30)
    finally:
        kill_family(process.pid)


def ask(server, entities):
    response = server.client.post("/v1/concepts", json={"entities": entities})
    assert response.status_code == 200, response.text
    return response.json()["results"]


def still_answers(server):
    return ask(server, PELL["entities"])[0]["concepts"][0]["concept"] == "lighthouse"


def metric(server, name, **labels):
    families = text_string_to_metric_families(server.client.get("/metrics").text)
    return sum(s.value for family in families for s in family.samples if (s.name, s.labels) == (name, labels))


def test_the_endpoint_gives_the_edges_of_the_batch_job(server, demo):
    results = ask(server, [{"id": e.id, "name": e.name, "abstract": e.abstract} for e in records(SAMPLE)])
    served = [{"entity_id": r["id"], "topic": r["topic"], **concept} for r in results for concept in r["concepts"]]
    assert served == [{key: edge[key] for key in served[0]} for edge in table(demo[0], "edges")]


def test_a_result_does_not_depend_on_its_neighbours(server, extractor):
    port = {"id": "1", "name": "Marlow", "abstract": "Marlow is a river port in northern Vessia."}
    drummer = {"id": "2", "name": "Marlow", "abstract": "Marlow is a Canadian drummer."}
    others = [drummer, {"abstract": None}, {"id": 7, "abstract": FILLER * 400}]
    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(lambda n: ask(server, [*others[: n % 3], port]), range(24)))
    expected = [asdict(concept) for concept in extractor.extract(port["abstract"], "Marlow").concepts]
    assert all(results[-1]["concepts"] == expected for results in answers)
    assert [(r["id"], r["status"]) for r in ask(server, others)] == [("2", "ok"), ("1", "no_text"), ("7", "truncated")]
    assert ask(server, []) == []


def test_a_language_is_given_or_detected(server):
    korean = {"abstract": "루메는 베시아 북부의 항구 도시이다."}
    results = ask(server, [*PELL["entities"], korean, {"abstract": "Lume.", "language": "KO-kr"}, {"abstract": ""}])
    assert [it["language"] for it in results] == ["en", "ko", "ko", None]
    assert [it["status"] for it in results[:2]] == ["ok", "unreadable_text"]


@pytest.mark.parametrize(
    ("body", "code", "message"),
    [
        (b'{"entities": [{"abstract": 123}]}', 422, '"entities",0,"abstract"'),
        (b'{"entities": [{"text": "A port."}]}', 422, "Field required"),
        (b'{"entities": [{"abstract": "\\ud800"}]}', 422, "Invalid JSON"),
        (b'{"entities": [{"abstract": "\xff"}]}', 422, "Invalid JSON"),
        (b'{"entities": ' + b"[" * 100_000, 422, "Invalid JSON"),
        (b"[]", 422, "object"),
        (b"", 422, "Invalid JSON"),
        (json.dumps({"entities": items(1001)}).encode(), 413, "1,000 entities"),
        (b" " * (8 * 2**20 + 1), 413, "8,388,608 bytes"),
        ([b" " * 2**20] * 9, 413, "8,388,608 bytes"),
        (b"\xef\xbb\xbf" + json.dumps(PELL).encode(), 200, "lighthouse"),
    ],
    ids=range(11),
)
def test_a_bad_body_gets_its_own_answer(server, body, code, message):
    response = server.client.post("/v1/concepts", content=iter(body) if isinstance(body, list) else body)
    assert (response.status_code, message in response.text) == (code, True), response.text


def test_dropped_requests_harm_no_other(server):
    body = json.dumps({"entities": [{"abstract": FILLER * 20}] * 4}).encode()
    head = (
        f"POST /v1/concepts HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    dropped = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(38)]
    for number, connection in enumerate(dropped):
        connection.sendall(head.encode() + body[: None if number % 4 else 10])
    wait_for(lambda: metric(server, "kpce_load") >= 10)
    with ThreadPoolExecutor(10) as pool:
        kept = pool.map(lambda _: still_answers(server), range(10))
        for connection in dropped:
            connection.close()
        assert all(kept)
    assert server.client.post("/v1/concepts", json={"entities": [{"abstract": 123}]}).status_code == 422
    assert still_answers(server)
    wait_for(lambda: metric(server, "kpce_load") == 0, 20)
    assert metric(server, "kpce_requests_total", code="499") > 0


def test_overload_is_refused_and_passes(server):
    async def flood():
        async def one():
            async with session.post("/v1/concepts", json={"entities": [{"abstract": FILLER * 20}]}) as response:
                return response.status, response.headers.get("Retry-After")

        async with aiohttp.ClientSession(server.url, headers=server.headers) as session:
            return await asyncio.gather(*(one() for _ in range(100)))

    before = metric(server, "kpce_requests_total", code="503")
    answers = asyncio.run(flood())
    assert set(answers) == {(200, None), (503, "1")}
    assert metric(server, "kpce_requests_total", code="503") - before == answers.count((503, "1"))
    assert still_answers(server)


def test_one_requests_fault_stays_out_of_its_batch(extractor):
    good = [Entity("", None, "Porto is a city.")]
    first, bad, last = run_together(extractor.extract_many, [good, [Entity("", None, 123)], good * 2])
    assert isinstance(bad, TypeError)
    assert first * 2 == last == extractor.extract_many(good * 2)


def test_the_token_guards_concepts_and_metrics(server):
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": f"Basic {TOKEN}"}):
        with httpx.Client(base_url=server.url, headers=headers, trust_env=False) as stranger:
            assert stranger.post("/v1/concepts", json=PELL).status_code == stranger.get("/metrics").status_code == 401
            assert [stranger.get(path).status_code for path in ("/healthz", "/docs", "/")] == [200] * 3


def test_the_api_is_described(server):
    operation = server.client.get("/openapi.json").json()["paths"]["/v1/concepts"]["post"]
    entity = operation["requestBody"]["content"]["application/json"]["schema"]["properties"]["entities"]["items"]
    assert (entity["required"], set(operation["responses"])) == (
        ["abstract"],
        {"200", "401", "403", "413", "422", "503"},
    )
    assert ask(server, entity["examples"])[0]["concepts"]


def test_the_server_listens_on_loopback_only(server):
    listening = [c.laddr.ip for p in descendants(server.pid) for c in p.net_connections() if c.status == "LISTEN"]
    assert "127.0.0.1" in listening
    assert set(listening) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_a_public_address_or_a_taken_port_is_refused(server, model):
    assert "KPCE_TOKEN" in kpce("serve", "--model", model, "--host", "0.0.0.0", check=False).stderr
    assert "Cannot listen" in kpce("serve", "--model", model, "--port", server.port, check=False).stderr


def test_without_a_token_only_loopback_is_answered(extractor):
    async def extract(entities):
        return extractor.extract_many(entities)

    for address, token, code in [("127.0.0.1", None, 200), ("192.0.2.1", None, 403), ("192.0.2.1", TOKEN, 200)]:
        app = create_app(extract, ServeSettings(), token and hashlib.sha256(token.encode()).hexdigest())
        client = TestClient(app, f"http://{address}", headers={"Authorization": f"Bearer {TOKEN}"})  # No socket opens.
        assert client.post("/v1/concepts", json=PELL).status_code == code


@pytest.mark.browser
def test_the_page_highlights_nested_concepts_and_shows_text_as_text(server):
    text = '😀 Olga Tokarczuk is a Polish novelist. <img src=x onerror="document.title=1">'
    with chromium() as launched:
        page = launched.new_page()
        page.goto(server.url)
        page.get_by_label("Name").fill("Olga Tokarczuk")
        page.get_by_label("Abstract").fill(text)
        page.get_by_role("button").click()
        expect(page.get_by_role("status")).to_contain_text("needs its token", timeout=30_000)
        page.get_by_label("Token").fill(TOKEN)
        page.get_by_role("button").click()
        expect(page.locator("#text > mark")).to_have_text("Polish novelist", timeout=30_000)
        assert page.locator("#text > mark > mark").text_content() == "novelist"
        [result] = ask(server, [{"name": "Olga Tokarczuk", "abstract": text}])
        assert page.locator("#topic").text_content() == result["topic"]
        assert (page.locator("#text").text_content(), page.locator("img").count()) == (text, 0)

        page.get_by_label("Abstract").fill("  ")
        page.get_by_role("button").click()
        expect(page.get_by_role("status")).to_have_text("The abstract is blank.", timeout=30_000)
        assert page.locator("#result").is_hidden()


def test_health_follows_the_models_and_a_killed_replica_costs_no_request(server):
    replicas = descendants(server.pid, "kpce:extractor")
    for replica in replicas:
        replica.suspend()
    wait_for(lambda: server.client.get("/healthz").status_code == 503, 30)
    with ThreadPoolExecutor() as pool:
        answered = pool.submit(still_answers, server)
        wait_for(lambda: metric(server, "kpce_load") == 1)
        for replica in replicas:
            replica.kill()
        assert answered.result()
    assert server.client.get("/healthz").status_code == 200


async def no_results(entities):
    return [Result("no_concepts")] * len(entities)


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "rebound.example:8000"}, 403),
        ({"Host": "localhost.rebound.example"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:9"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_without_a_token_other_sites_are_refused(headers, code):
    client = TestClient(create_app(no_results, ServeSettings(), None), "http://127.0.0.1:8000", headers=headers)
    answers = client.post("/v1/concepts", json=PELL), client.get("/"), client.get("/metrics")
    assert [answer.status_code for answer in answers] == [code] * 3


def test_stalled_uploads_keep_nobody_out(server):
    head = f"POST /v1/concepts HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: 99\r\n\r\n{{"
    with ExitStack() as stalled:
        for _ in range(100):
            connection = stalled.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            connection.sendall(head.encode())
        wait_for(lambda: metric(server, "kpce_requests_total", code="503") >= 52, 20)
        assert still_answers(server)


@pytest.mark.browser
def test_types_are_answered_and_shown_with_their_evidence(typed_model):
    model, row = kpce_ray.load(typed_model), typed_rows(1, seed=4)[0]

    async def extract(entities):
        return model.extract_many(entities)

    client = TestClient(create_app(extract, ServeSettings(), None), "http://127.0.0.1")
    [found] = client.post("/v1/concepts", json={"entities": [row]}).json()["results"][0]["types"]
    assert found.items() <= asdict(model.extract(row["abstract"], row["name"]).types[0]).items()
    assert found["class_id"] == row["truth"]

    def answer(route):
        reply = client.request(route.request.method, route.request.url, content=route.request.post_data_buffer)
        route.fulfill(status=reply.status_code, headers=dict(reply.headers), body=reply.content)

    with chromium() as launched:
        page = launched.new_page()
        page.route("**/*", answer)
        page.goto("http://127.0.0.1/")
        page.get_by_label("Name").fill(row["name"])
        page.get_by_label("Abstract").fill(row["abstract"])
        page.get_by_role("button").click()
        evidence = row["abstract"][found["start"] : found["end"]]
        shown = [found["class_label"], f"score {found['score']:.2f}", evidence]
        expect(page.locator("#types li > *")).to_have_text(shown)
