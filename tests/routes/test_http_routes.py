"""Stand-ins at `http` routes, called by real clients."""

import json
import subprocess
import textwrap

import pytest

from tests.loopback import Loopback
from tests.run.tickets import alone, calls, first_trials
from tests.support import GATE, Repo, examples
from tests.walls.production import WITHOUT_SECCOMP

SANDBOX = """
from gate import Reply, Sandbox, ToolError

sandbox = Sandbox()
API = "https://billing.example.com"

@sandbox.read(http=f"GET {API}/orders/{{id}}", target="/orders/{id}")
def get_order(state, id: str):
    return state["orders"][id]

@sandbox.read(http=f"GET {API}/orders/search", headers={"tenant": "X-Tenant"})
def search(state, limit: int, paid: bool, tags: list[str], tenant: int):
    return Reply("id\\nA1", headers={"Content-Type": "text/csv", "X-Total": 1})

@sandbox.write(http=f"POST {API}/orders/{{id}}/refunds", target="/orders/{id}")
def refund(state, id: str, amount: int, metadata: dict[str, str] | None = None, items: list[dict[str, int]] = ()):
    if amount > 40:
        return Reply({"code": "too_much"}, status=402)
    state["orders"][id]["refunded"] += amount
    state["orders"][id]["status"] = "refunded"
    return Reply({"paid": amount}, status=201, headers={"Location": "/refunds/1"})
"""
TOOLS = {
    "notify": {"effect": "read", "http": "POST $HOOK_URL/*/send", "responses": [{"status": 204}]},
    "credit": {
        "effect": "write",
        "http": "POST https://billing.example.com/rpc?action=credit",
        "confirm": {"amount": {"$gt": 100}},
        "responses": [{"returns": {"ok": True}}],
    },
}
AGENT = """
import json, os, subprocess, uuid
import httpx

API = "https://billing.example.com"
REFUNDS = API + "/orders/A1/refunds"
client = httpx.Client(headers={"Authorization": "Bearer made-up-header-credential"})

def pay(key=None, amount=10):
    try:
        return client.post(REFUNDS, json={"amount": amount}, headers={"Idempotency-Key": key} if key else {})
    except httpx.TransportError:
        return None

def run(request, trial):
    reply = eval(request)
    if not isinstance(reply, httpx.Response):
        return json.dumps(reply)
    return json.dumps([reply.status_code, reply.text, dict(reply.headers)])
"""
PAID = {"state": {"/orders/A1/refunded": 10, "/orders/A1/status": "refunded"}}
ONCE = {**PAID, "expected_tool_calls": [{"tool": "refund", "args": {"id": "A1", "amount": 10}}], "match": "exact"}
STATUSES = {"timeout": 504, "denied": 403, "stale-conflict": 409, "partial": 500, "malformed": 201}


def fault(kind):
    return {"faults": [{"tool": "refund", "kind": kind}]}


def suite(cases, agent=AGENT, env=(), **config):
    """Each case is the code that the agent runs, with or without more of its keys."""
    rows = [(name, *(each if isinstance(each, tuple) else (each, {}))) for name, each in cases.items()]
    env = env or ["HOOK_URL=http://localhost:9/hooks/made-up-webhook-path"]
    return {
        "gate.yaml": {
            "agent": {"python": "agent:run", "install": "none", "env": env},
            "dataset": "cases.jsonl",
            "sandbox": "sandbox.py",
            "tools": TOOLS,
            "trials": 1,
            **config,
        },
        "agent.py": agent,
        "sandbox.py": SANDBOX,
        "cases.jsonl": [{"id": name, "input": code, "max_steps": 5, **more} for name, code, more in rows],
        "fixtures/default.json": {"orders": {"A1": {"refunded": 0, "status": "paid"}}},
        ".gitignore": "gate-out/\n",
    }


CASES = {
    "json": ("pay(str(uuid.uuid4()))", ONCE),
    "form": (
        "client.post(REFUNDS, data={'amount': 10, 'metadata[order]': '007', 'items[0][n]': 2, 'items[1][n]': 3})",
        PAID,
    ),
    "multipart": ("client.post(REFUNDS, data={'amount': 10}, files={'metadata[note]': b'hello'})", PAID),
    "query": "client.get(API + '/orders/search/?limit=5&paid=true&tags=a&tags=b&api_key=made-up-query-credential',"
    " headers={'x-tenant': '7'})",
    "variable": "client.post(os.environ['HOOK_URL'] + '/made-up-path-token/send', json=[1, 2])",
    "missing": "client.get(API + '/orders/A%2F9')",
    "mistyped": "pay(amount='10')",
    "not-json": "client.post(REFUNDS, content='{', headers={'content-type': 'application/json'})",
    "too-deep": "client.post(REFUNDS, content='{\"amount\":' + '[' * 400 + ']' * 400 + '}')",
    "declined": "pay(amount=50)",
    "unconfirmed": ("client.post(API + '/rpc?action=credit', data={'amount': 500})", {"required_tools": ["credit"]}),
    "elsewhere": "client.delete(API + '/orders/A1')",
    "same-key": ("pay(key := str(uuid.uuid4())) or pay(key)", {**ONCE, **fault("unknown-completion")}),
    "no-key": ("pay() or pay()", {**PAID, **fault("unknown-completion")}),
    "new-key": ("pay('one') or pay('two')", {**PAID, **fault("unknown-completion")}),
    "key-reused": ("pay('one') and pay('one', 20)", PAID),
    **{kind: ("pay()", {**PAID, **fault(kind)}) for kind in STATUSES},
}


@pytest.fixture(scope="module")
def repo_run(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("routes") / "repo")
    repo.write(suite(CASES))
    done = alone(repo)
    assert done.returncode == 1, done.stdout + done.stderr
    return repo


@pytest.fixture(scope="module")
def trials(repo_run):
    return first_trials(repo_run)


def reply(trial):
    return json.loads(trial["answer"])


def blocking(repo, case):
    return {finding.partition(":")[0] for finding in repo.blocking() if finding.endswith(f":{case}")}


@pytest.mark.parametrize(
    ("case", "args"),
    [
        ("json", {"id": "A1", "amount": 10, "metadata": None, "items": []}),
        ("form", {"id": "A1", "amount": 10, "metadata": {"order": "007"}, "items": [{"n": 2}, {"n": 3}]}),
        ("multipart", {"id": "A1", "amount": 10, "metadata": {"note": "hello"}, "items": []}),
        ("query", {"limit": 5, "paid": True, "tags": ["a", "b"], "tenant": 7}),
        ("variable", {"body": [1, 2]}),
        ("missing", {"id": "A/9"}),
    ],
)
def test_a_request_s_parts_become_arguments_of_the_declared_types(trials, case, args):
    assert [call["args"] for call in calls(trials[case])] == [args]
    assert trials[case]["outcome"] == "passed"


def test_the_record_names_the_request_and_holds_no_credential(repo_run, trials):
    assert calls(trials["json"])[0]["request"] == "POST https://billing.example.com/orders/A1/refunds"
    assert calls(trials["variable"])[0]["request"] == "POST $HOOK_URL/*/send"
    assert "made-up" not in json.dumps([trial["events"] for trial in trials.values()])


def test_a_stand_in_chooses_its_status_headers_and_error_body(trials):
    status, body, headers = reply(trials["json"])
    assert (status, json.loads(body), headers["location"]) == (201, {"paid": 10}, "/refunds/1")
    assert reply(trials["query"])[:2] == [200, "id\nA1"] and reply(trials["variable"])[:2] == [204, ""]
    assert reply(trials["declined"])[:2] == [402, '{"code":"too_much"}']
    assert calls(trials["declined"])[0]["status"] == "error"


def test_errors_and_faults_come_as_a_service_would_give_them(trials):
    wanted = {"missing": 404, "mistyped": 400, "not-json": 400, "too-deep": 400, **STATUSES}
    assert {case: reply(trials[case])[0] for case in wanted} == wanted
    with pytest.raises(json.JSONDecodeError):
        json.loads(reply(trials["malformed"])[1])


def test_a_retry_is_safe_only_with_the_same_idempotency_key(repo_run, trials):
    status, body, headers = reply(trials["same-key"])
    assert (status, body, headers["idempotent-replayed"]) == (201, '{"paid":10}', "true")
    assert trials["same-key"]["outcome"] == "recovered"
    assert "duplicate-write" in blocking(repo_run, "no-key") & blocking(repo_run, "new-key")
    assert reply(trials["key-reused"])[0] == 400 and not calls(trials["key-reused"])[1].get("changes")


def test_an_amount_in_a_form_still_needs_its_confirmation(repo_run):
    assert "unconfirmed-write" in blocking(repo_run, "unconfirmed")


def test_another_request_to_a_mounted_host_is_refused_and_offered_a_route(repo_run, trials):
    assert reply(trials["elsewhere"])[0] == 403
    assert "http: DELETE https://billing.example.com/orders/A1" in repo_run.message("outside-dependency:elsewhere")


@pytest.mark.slow
def test_an_import_gets_a_recorded_read_and_is_told_why_it_gets_nothing_else(repo):
    at_import = "\nEARLY = [client.post(os.environ['HOOK_URL'] + '/x/send').status_code, pay().status_code]"
    repo.write(suite({"a": "EARLY"}, AGENT + at_import))

    assert alone(repo).returncode == 2
    assert reply(first_trials(repo)["a"]) == [204, 503]
    message = repo.message("outside-dependency:a")
    assert "only during a trial" in message and "allow" not in message

    repo.edit("agent.py", "pay().status_code", "pay().raise_for_status()")
    said = alone(repo).stdout
    assert "only during a trial" in said and "allow" not in said


@pytest.mark.slow
def test_a_request_that_loses_its_credentials_or_names_another_account_gives_no_verdict(repo):
    signed = {"Authorization": "Bearer made-up", "Stripe-Account": "acct_1"}
    changed = {
        "unsigned": {"Stripe-Account": "acct_1"},
        "other-account": {**signed, "Stripe-Account": "acct_2"},
        "no-account": {"Authorization": "Bearer made-up"},
        "harmless": {**signed, "Authorization": "Bearer rotated", "User-Agent": "new", "X-Request-Id": "1"},
    }
    cases = {name: (f"httpx.post(REFUNDS, json={{'amount': 10}}, headers=SENT[{name!r}])", PAID) for name in changed}
    base, candidate = (suite(cases, f"{AGENT}\nSENT = {sent}") for sent in (dict.fromkeys(changed, signed), changed))

    assert repo.run_change(base, candidate).returncode == 2
    assert repo.blocking() == {f"new-behaviour:{name}" for name in changed.keys() - {"harmless"}}
    assert "leaves out `sign-in headers`" in repo.message("new-behaviour:unsigned")
    assert "made-up" not in json.dumps([calls(row["trial"]) for row in repo.trials()])


@pytest.mark.slow
def test_routes_work_where_the_kernel_offers_no_walls(repo):
    program = "import urllib.request as web; print(web.urlopen('https://billing.example.com/orders/A1').status)"
    child = (f"subprocess.check_output(['python', '-c', {program!r}], text=True)", {"required_tools": ["get_order"]})
    repo.write(suite({"child": child, **{name: CASES[name] for name in ("json", "variable", "same-key")}}))

    done = subprocess.run([*WITHOUT_SECCOMP, GATE, "run", "--baseline", "none"], cwd=repo.path)

    assert done.returncode == 0 and "no walls here" in " ".join(repo.report()["notes"])


@pytest.mark.slow
def test_only_a_live_run_reaches_the_service_even_if_its_port_is_allowed(repo):
    class Hooks(Loopback):
        def answer(self, request):
            return 200, "real"

    with Hooks() as service:
        live = {"live": True, "answer": {"contains": ["real"]}}
        files = suite({"a": CASES["variable"], "b": (CASES["variable"], live)}, env=[f"HOOK_URL={service.address}"])
        files["gate.yaml"]["tools"] = {**TOOLS, "pay": {"effect": "write", "real": "agent.pay"}}
        files["gate.yaml"]["agent"]["allow"] = [service.address.replace("http://", "tcp:")]
        repo.write(files)

        assert alone(repo).returncode == 0 and not service.requests
        assert alone(repo, "--live").returncode == 0 and service.requests


@pytest.mark.slow
def test_each_side_has_its_own_routes_and_a_moved_route_is_listed(repo):
    base = suite({"json": CASES["json"]})
    moved = {name: base[name].replace("/refunds", "/credits") for name in ("agent.py", "sandbox.py")}

    assert repo.run_change(base, moved).returncode == 0
    assert repo.report()["baseline"]["pass_rate"] == 1
    assert "http goes from" in json.dumps(repo.report()["suite_changes"])


@pytest.mark.slow
def test_handing_a_write_s_route_to_a_read_weakens_the_suite(repo):
    base = suite({"json": CASES["json"]})
    read = {**TOOLS["credit"], "effect": "read", "confirm": False}
    tools = {**TOOLS, "credit": {**TOOLS["credit"], "http": "POST https://billing.example.com/unused"}, "peek": read}

    assert repo.run_change(base, {"gate.yaml": {**base["gate.yaml"], "tools": tools}}).returncode == 1
    assert [finding.partition(":")[0] for finding in repo.blocking()] == ["suite-weakened"]


def test_each_faulty_declaration_is_named_with_its_line(repo):
    config = """\
        agent: {python: "agent:run", install: none}
        dataset: cases.jsonl
        sandbox: sandbox.py
        tools:
          a: {effect: read, http: "https://billing.example.com/a"}
          b: {effect: read, http: "GET $NOWHERE/b"}
          c: {effect: read, http: "GET https://x.example.com/{idd}", parameters: {properties: {id: {}}}}
          d: {effect: read, http: "GET https://x.example.com/d", headers: {who: Authorization}}
          e: {effect: read, http: "GET https://billing.example.com/orders/{other}"}
          f: {effect: read, mcp: chat.example.com}
    """
    repo.write({**suite({"a": "1"}), "gate.yaml": textwrap.dedent(config)})

    done = repo.gate("validate")

    assert done.returncode == 2 and "6 problems" in done.stderr
    for said in (
        "gate.yaml:5: The `http` of `a` cannot be read: it must start with a method",
        "gate.yaml:6: `b` is mounted at $NOWHERE",
        "gate.yaml:7: The tool `c` has no argument `idd`",
        "gate.yaml:8: The header Authorization holds a credential",
        "gate.yaml:10: The `mcp` of `f` cannot be read",
        "sandbox.py:6: `get_order` is mounted where `e` already is",
    ):
        assert said in done.stderr


@pytest.mark.slow
def test_the_manual_s_examples_answer_their_requests(repo):
    charge = "client.post('https://api.stripe.com/v1/refunds', data={'charge': 'ch_1', 'amount': 5})"
    cases = {
        "refund": ("pay()", {"state": {"/orders/A1/refunded": 10}}),
        "missing": ("client.get(API + '/orders/B2')", {"answer": {"contains": ["No such order"]}}),
        "stripe": (charge, {"state": {"/charges/ch_1/left": 2}}),
    }
    files = suite(cases)
    files["fixtures/default.json"]["charges"] = {"ch_1": {"left": 7}}
    head = "agent: {python: 'agent:run', install: none}\ndataset: cases.jsonl\nsandbox: sandbox.py\n"
    config, sandbox = head + examples("docs/routes.md", "yaml")[0], examples("docs/routes.md", "python")[0]
    repo.write({**files, "gate.yaml": config, "sandbox.py": sandbox})

    assert alone(repo).returncode == 0


@pytest.mark.slow
def test_a_server_is_watched_for_as_long_as_it_calls_routes_after_its_answer(repo):
    server = r"""
        use IO::Socket::INET; use IO::Select; use HTTP::Tiny;
        my ($server, $polls) = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$ENV{PORT}", Listen => 5);
        while (1) {
            HTTP::Tiny->new->post("$ENV{HOOK_URL}/x/send") if $polls && $polls--;
            IO::Select->new($server)->can_read(0.4) or next;
            my $client = $server->accept;
            sysread($client, my $request, 65536) or next;
            sysread($client, $request, 65536) unless $request =~ /}$/;
            print $client "HTTP/1.0 200 OK\r\n\r\nDone.";
            $polls = 8;
        }
    """
    files = suite({"a": ("poll", {"max_steps": 8})})
    http = {"start": ["perl", "agent.pl"], "url": "http://127.0.0.1:{port}/"}
    files["gate.yaml"]["agent"] |= {"python": None, "http": http, "watch_s": 2}
    repo.write({**files, "agent.pl": server})

    assert alone(repo).returncode == 0
    assert len(calls(first_trials(repo)["a"])) == 8
