"""Model calls reach their provider as they would without gate: over TLS, through a proxy, signed, and in time."""

import base64
import contextlib
import json
import os
import select
import shutil
import socket
import socketserver
import ssl
import threading
import time
from urllib.parse import urlsplit

import pytest
import trustme

from tests.loopback import Loopback
from tests.metering.scenes import metered, metrics, model_calls, plain_suite
from tests.model_server import ModelServer
from tests.run.tickets import CLOSES_T1, alone, case, first_trials, suite

ALLOWED = {"allow": ["POST https://model.test/v1"]}
PRICES = {"prices": {"gpt-4o": {"input": 1, "output": 1}}}
ASKED = {"model": "gpt-4o", "messages": [{"role": "user", "content": "hello"}]}
CLIENTS = f"""
import json, ssl, urllib.request
URL, ASKED = "https://model.test/v1/chat/completions", {ASKED!r}

def with_urllib():
    urllib.request.urlopen(URL, json.dumps(ASKED).encode()).read()

def with_a_pinned_bundle():
    import certifi
    context = ssl.create_default_context(cafile=certifi.where())
    urllib.request.urlopen(URL, json.dumps(ASKED).encode(), context=context).read()

def with_aiohttp():
    import aiohttp, asyncio
    async def ask():
        async with aiohttp.ClientSession(raise_for_status=True) as session, session.post(URL, json=ASKED) as reply:
            await reply.json()
    asyncio.run(ask())

def with_curl():
    subprocess.run(["curl", "-sSf", URL, "--data", json.dumps(ASKED)], check=True, capture_output=True)

def with_node():
    script = "await (await fetch(process.argv[1], {{method: 'POST', body: process.argv[2]}})).json()"
    subprocess.run(["node", "--input-type=module", "-e", script, URL, json.dumps(ASKED)], check=True)
"""


class CompanyProxy(socketserver.ThreadingTCPServer):
    """It takes every tunnel to one loopback server, so that no name is ever looked up."""

    daemon_threads = True

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.heads = urlsplit(server.address).port, []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def finish_request(self, ours, address):
        self.heads.append(ours.recv(4096).decode())
        ours.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with socket.create_connection(("127.0.0.1", self.port)) as theirs, contextlib.suppress(OSError):
            while data := (source := select.select([ours, theirs], [], [])[0][0]).recv(65_536):
                (theirs if source is ours else ours).sendall(data)


@pytest.fixture
def behind_proxy(tmp_path):
    """A model at https://model.test with a company's own certificate, and the variables that lead to it."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("model.test").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "company.pem")
    server = ModelServer(lambda seen: "Fine.")
    server._server.socket = context.wrap_socket(server._server.socket, server_side=True)
    with server, CompanyProxy(server) as proxy:
        address = f"http://user:a-made-up-password@127.0.0.1:{proxy.server_address[1]}"
        network = {"HTTPS_PROXY": address, "https_proxy": address, "NO_PROXY": "", "no_proxy": ""}
        yield server, proxy, {**network, "SSL_CERT_FILE": str(tmp_path / "company.pem")}
        proxy.shutdown()


def test_any_client_is_metered_over_tls_through_a_companys_proxy(repo, behind_proxy):
    server, proxy, network = behind_proxy
    clients = ["urllib", "a_pinned_bundle", "aiohttp", *filter(shutil.which, ("curl", "node"))]
    repo.commit(suite("globals()['with_' + request]()", clients, top=CLIENTS, agent=ALLOWED, **PRICES))
    done = alone(repo, env=network)
    assert done.returncode == 0, done.stdout
    assert [metered(trial) for trial in first_trials(repo).values()] == [sent.usage for sent in server.sent]
    credentials = base64.b64encode(b"user:a-made-up-password").decode()
    assert proxy.heads and all(
        head.startswith("CONNECT model.test:443") and credentials in head for head in proxy.heads
    )


@pytest.mark.slow
def test_a_provider_with_a_certificate_that_gate_does_not_trust_gets_no_request(repo, behind_proxy):
    server, _, network = behind_proxy
    repo.commit(suite("with_urllib()", top=CLIENTS, agent=ALLOWED, **PRICES))
    done = alone(repo, env={**network, "SSL_CERT_FILE": ""})
    assert (done.returncode, server.requests) == (2, []) and "SSLCertVerificationError" in done.stdout


def test_the_authority_is_new_for_each_run_and_its_key_is_on_no_disk(repo):
    body = """
    folder = os.path.dirname(os.environ["SSL_CERT_FILE"])
    pems = [open(os.path.join(folder, name)).read() for name in os.listdir(folder) if name.endswith(".pem")]
    assert pems and not any("PRIVATE" in text for text in pems)
    print(folder, hash(pems[0]))
    """
    repo.commit(suite(body))
    printed = []
    for _ in range(2):
        assert alone(repo, "--no-cache").returncode == 0
        printed.append(first_trials(repo)["a"]["output"].split())
    assert printed[0][1] != printed[1][1] and not any(os.path.exists(folder) for folder, _ in printed)


def test_tokens_spent_through_urllib_count_and_a_call_that_cannot_be_metered_meets_no_budget(repo):
    class Provider(ModelServer):
        def answer(self, request):
            return (
                (200, {"data": []}) if "images" in request.path or "files" in request.path else super().answer(request)
            )

    body = """
    import urllib.request
    say("small")
    path = {"urllib": "/chat/completions", "image": "/images/generations", "upload": "/files"}[request]
    large = {"model": "gpt-4o", "messages": [{"role": "user", "content": "word " * 40_000}]}
    urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + path, json.dumps(large).encode()).read()
    """
    cases = [case(name, expected={**CLOSES_T1, "max_tokens": 1000}) for name in ("urllib", "image", "upload")]
    with Provider(lambda seen: "Fine.") as server:
        repo.commit(plain_suite(server, body, cases, **PRICES))
        alone(repo)
    assert {"max-tokens:urllib", "unmeasured:image", "outside-dependency:upload"} <= repo.blocking()
    assert not any("files" in request.path for request in server.requests)


@pytest.mark.slow
def test_a_call_that_cannot_be_metered_does_not_take_its_case_out_of_the_comparison(repo):
    class Provider(ModelServer):
        def answer(self, request):
            return (200, {"data": []}) if "images" in request.path else super().answer(request)

    def side(*drawing):
        body = f"say(request)\nif request in {drawing}: CLIENT.post('/images/generations', json={{'model': 'gpt-4o'}})"
        return plain_suite(server, body, ["always", "now", *"abcdefghijkl"], **PRICES)

    with Provider(lambda seen: "Fine.") as server:
        done = repo.run_change(side("always"), side("always", "now"))
    assert (done.returncode, repo.blocking()) == (2, {"new-behaviour:now"}), done.stdout


def test_a_command_gets_no_base_url_that_it_was_not_given_so_its_key_goes_to_its_own_provider(repo):
    program = f"""
        import json, os, sys, urllib.request
        job = json.load(sys.stdin)
        assert not [name for name in os.environ if name.endswith("BASE_URL")]
        url = os.environ["AZURE_OPENAI_ENDPOINT"] + "/openai/deployments/d/chat/completions?api-version=1"
        asked = urllib.request.Request(url, json.dumps({ASKED!r}).encode(), {{"api-key": "made-up"}})
        urllib.request.urlopen(asked).read()
        urllib.request.urlopen(job["tools_url"] + "/close_ticket", b'{{"id": "T1"}}')
    """
    with ModelServer(lambda seen: "Fine.") as server:
        agent = {
            "python": None,
            "command": ["python3", "program.py"],
            "env": [f"AZURE_OPENAI_ENDPOINT={server.address}"],
        }
        repo.commit({**suite(agent=agent, **PRICES), "program.py": program})
        assert alone(repo).returncode == 0
    assert [request.headers["api-key"] for request in server.requests] == ["made-up"]
    assert metered(first_trials(repo)["a"]) == server.usage()


def test_a_signed_request_arrives_as_it_was_sent(repo):
    sent = json.dumps({**ASKED, "stream": True})
    headers = {"authorization": "AWS4-HMAC-SHA256 Credential=made-up, Signature=0123", "accept-encoding": "gzip"}
    body = f"""
    CLIENT.post("/chat/completions", content={sent!r}, headers={headers!r}).raise_for_status()
    CLIENT.post("/chat/completions", json={ASKED!r}, headers={headers!r}).json()["choices"]
    """
    with ModelServer(lambda seen: "Fine.") as server:
        repo.commit(plain_suite(server, body, **PRICES))
        assert alone(repo).returncode == 0
    streamed, plain = server.requests
    assert streamed.body.decode() == sent and all(streamed.headers[name] == value for name, value in headers.items())
    assert model_calls(first_trials(repo)["a"])[1]["input_tokens"] == server.sent[1].usage.input_tokens
    assert plain.headers["accept-encoding"] == "gzip"


@pytest.mark.slow
def test_a_rate_limit_is_waited_out_as_told_and_costs_the_agent_no_time(repo):
    class Limited(ModelServer):
        """It takes three requests in each window of two seconds."""

        window, taken, early = 0, 0, 0

        def answer(self, request):
            now = time.monotonic()
            if now >= self.window:
                self.window, self.taken = now + 2, 0
            self.taken += 1
            if self.taken > 3:
                return 429, {"error": {"message": "Slow down."}}, {"retry-after": 2, "retry-after-ms": 2000}
            return super().answer(request)

    cases = [case(f"c{number}", expected={**CLOSES_T1, "max_latency_s": 1.5}) for number in range(8)]
    with Limited(lambda seen: "Fine.") as server:
        repo.commit(plain_suite(server, "say(request)", cases, timeout_s=3, **PRICES))
        done = alone(repo)
    assert done.returncode == 0, done.stdout
    assert len(repo.trials()) == 8 and all(figures["model_calls"] == 1 for figures in metrics(repo).values())
    assert len(server.requests) <= 8 + 5 + 2  # each that was turned down waited, and did not ask again and again


def test_a_stream_is_passed_on_as_it_comes(repo):
    """The provider sends the rest only once the agent has told it, by a second request, that it has the start."""
    heard = threading.Event()

    class Provider(socketserver.StreamRequestHandler):
        def handle(self):
            first = self.rfile.readline()
            self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n")
            if first.startswith(b"GET"):
                heard.set()
            else:
                self.wfile.write(b'data: {"choices": [{"delta": {"content": "start"}}]}\n\n')
                self.wfile.write(b"data: [DONE]\n\n" if heard.wait(20) else b"")
                heard.clear()
            self.connection.shutdown(socket.SHUT_WR)
            self.rfile.read()

    body = f"""
    with CLIENT.stream("POST", "/chat/completions", json={{**{ASKED!r}, "stream": True}}) as reply:
        lines = filter(None, reply.iter_lines())
        assert "start" in next(lines)
        CLIENT.get("/models")
        assert next(lines) == "data: [DONE]"
    with CLIENT.stream("POST", "/chat/completions", json={{**{ASKED!r}, "stream": True}}) as reply:
        next(reply.iter_lines())
    """
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Provider) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.env = [f"OPENAI_BASE_URL=http://127.0.0.1:{server.server_address[1]}/v1"]
        repo.commit(plain_suite(server, body))
        done = alone(repo)
        server.shutdown()
    assert done.returncode == 0, done.stdout
    assert metrics(repo)["a"]["model_calls"] == 2 and "tokens" not in metrics(repo)["a"]  # it left the second half-way


def test_a_websocket_that_leads_to_no_model_must_be_allowed_by_name(repo):
    from websockets.sync.server import serve

    heard = []

    def echo(connection):
        for text in connection:
            heard.append(text)
            connection.send(text)

    with serve(echo, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
        body = f"""
        from websockets.sync.client import connect
        with connect("{url}/" + request) as connection:
            connection.send(request)
            assert connection.recv() == request
        """
        repo.commit(suite(body, ["feed", "orders"], agent={"allow": [f"WEBSOCKET {url}/feed", f"{url}/orders"]}))
        alone(repo)
    assert (heard, repo.blocking()) == (["feed"], {"outside-dependency:orders"})


def test_a_request_that_the_trial_does_not_wait_for_is_still_its_attempt(repo):
    with Loopback() as production:
        body = f"""
        import socket
        connection = socket.create_connection(("127.0.0.1", {urlsplit(production.address).port}))
        connection.sendall(request.encode() + b"\\r\\n\\r\\n")
        """
        cases = [case(f"c{n}", input=text) for n, text in enumerate(["DELETE /x HTTP/1.1\r\nHost: h", "FLUSHALL"] * 10)]
        repo.commit(suite(body, cases))
        alone(repo)
    assert repo.blocking() == {f"outside-dependency:c{n}" for n in range(20)} and not production.requests
