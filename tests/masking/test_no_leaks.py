"""Secrets are planted at random, and no eight characters of one may be in anything that gate writes or sends."""

import json
import random
import string

import pytest

from tests.judges.judge_server import JudgeServer
from tests.langsmith.conftest import smith  # noqa: F401
from tests.model_server import Call, ModelServer
from tests.run.tickets import alone, case, suite
from tests.support import gate, write_files
from tests.traces.builders import run

ALNUM = string.ascii_letters + string.digits
CUTS = (80, 200, 300, 500, 1000, 2000, 4000)
PLACES = ("argument", "result", "state", "answer", "raised", "tool-error", "printed", "check", "model", "refused")

# The agent reads what to do from a file outside the repository, so that no secret is part of the suite.
BODY = """
    plan = json.load(open(os.environ["PLANS"]))[request]
    text, place = plan["text"], plan["place"]
    if plan["login"]:
        trial.tools.login(**plan["login"])
    if place == "argument":
        trial.tools.send(text=text)
    elif place in ("result", "state", "tool-error", "check"):
        with contextlib.suppress(Exception):
            trial.tools.fetch(plan=request)
    elif place == "refused":
        with contextlib.suppress(Exception):
            trial.tools.fetch(plan=[text])
    elif place == "raised":
        raise RuntimeError(text)
    elif place == "printed":
        print(text)
    elif place == "model":
        body = {"model": "gpt-4o", "messages": [{"role": "user", "content": request}]}
        httpx.post(os.environ["MODEL_URL"] + "/v1/chat/completions", json=body)
    return text if place == "answer" else "Done."
"""
SANDBOX = """
    import json, os

    def plan_of(name):
        return json.load(open(os.environ["PLANS"]))[name]

    @sandbox.write()
    def login(state, password: str = "", api_key: str = "") -> str:
        return "ok"

    @sandbox.write()
    def send(state, text: str) -> str:
        return "sent"

    @sandbox.write()
    def fetch(state, plan: str) -> dict:
        text, place = plan_of(plan)["text"], plan_of(plan)["place"]
        if place == "tool-error":
            raise ToolError(text)
        state["note"] = text if place == "state" else plan
        return {"found": text if place == "result" else None}

    @sandbox.check
    def noted(state, trial):
        if str(state.get("note")).startswith("plan") and plan_of(state["note"])["place"] == "check":
            raise AssertionError(plan_of(state["note"])["text"])
"""
EXPECTED = {
    "state": {"/note": "nothing"},
    "answer": {"contains": ["never said"]},
    "expected_tool_calls": [{"tool": "fetch", "args": {"plan": "other"}}],
}


def drawn(rng, shortest, longest, alphabet=ALNUM):
    return "".join(rng.choices(alphabet, k=rng.randint(shortest, longest)))


def card(rng):
    digits = [4, *(rng.randrange(10) for _ in range(14))]
    total = sum(digits[1::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[::2])
    number = "".join(map(str, [*digits, -total % 10]))
    return rng.choice([number, " ".join(number[at : at + 4] for at in range(0, 16, 4))])


def planted(rng, kinds=("listed", "named", "shaped", "card")):
    """Its kind, the secret, and a text that quotes it, often across a cut."""
    kind = rng.choice(kinds)
    if kind in ("listed", "named"):
        secret = drawn(rng, 8, 60, rng.choice([ALNUM, ALNUM + "\"\\'/ß&<é!"]))
        quoted = rng.choice([secret, secret, json.dumps(secret), repr(secret), secret.casefold(), secret.upper()])
    elif kind == "card":
        quoted = secret = card(rng)
    else:
        secret = drawn(rng, 24, 60)
        forms = ["sk_live_{}", "xoxb-1-{}", "eyJhbGciOiJIUzI1NiJ9.{}.c2ln", "postgres://app:{}@db/x", "Bearer 1{}"]
        quoted = rng.choice(forms).format(secret)
    before = max(0, rng.choice((0, *CUTS)) - rng.randint(8, len(quoted) + 20))
    return kind, secret, f"{('so ' * before)[:before]} {quoted} and more"


def assert_hidden(secrets, outputs):
    spellings = [(secret, each.casefold()) for secret in secrets for each in (secret, json.dumps(secret)[1:-1])]
    pieces = {each[at : at + 8]: secret for secret, each in spellings for at in range(len(each) - 7)}
    for name, text in outputs.items():
        text = text.casefold().replace("so so so ", "")
        shown = [at for at in range(len(text)) if text[at : at + 8] in pieces]
        leaks = {pieces[text[at : at + 8]]: text[max(0, at - 100) : at + 40] for at in shown}
        assert not leaks, f"in {name}: {leaks}"


def files_in(*folders):
    files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
    return {str(file): file.read_text(errors="replace") for file in files}


def planted_suite(repo, tmp_path, seed, server, count, **config):
    """Returns the secrets, and the variables for the run."""
    rng, plans, secrets = random.Random(seed), {}, []
    env = {"GATE_CACHE_DIR": str(tmp_path / "cache")}
    for number in range(count):
        kind, secret, text = planted(rng)
        login = {rng.choice(["password", "api_key"]): secret} if kind == "named" else None
        plans[f"plan{number}"] = {"text": text, "place": PLACES[number % len(PLACES)], "login": login}
        env |= {f"PLANTED_{number}_TOKEN": secret} if kind == "listed" else {}
        secrets.append(secret)
    replies = {name: rng.choice([each["text"], Call("send", {"text": each["text"]})]) for name, each in plans.items()}
    server.script = lambda seen: replies[seen.request]
    write_files(tmp_path, {"plans.json": plans})
    agent = {"env": [f"PLANS={tmp_path / 'plans.json'}", f"MODEL_URL={server.address}"]}
    cases = [case(name, expected=EXPECTED) for name in plans]
    top = "import contextlib, httpx, json"
    repo.commit(suite(BODY, cases, top=top, sandbox=SANDBOX, agent=agent, **config))
    return secrets, env


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (5, 6, 7))])
def test_no_piece_of_a_secret_is_in_what_a_run_writes_or_shows(repo, tmp_path, seed):
    with ModelServer(None) as server:
        secrets, env = planted_suite(repo, tmp_path, seed, server, 120)
        done = alone(repo, env=env)
    assert done.returncode == 1 and len(repo.trials()) >= len(secrets) and server.sent, done.stdout + done.stderr
    shown = repo.gate("show", "gate-out", "plan0")
    again = repo.gate("grade", "gate-out", "-c", "gate.yaml", "--out", "out")

    outputs = files_in(repo.path / "gate-out", repo.path / "out", tmp_path / "cache/trials")
    assert any("cache/trials" in name for name in outputs) and "send(" in shown.stdout
    assert_hidden(secrets, outputs | {each.args[1]: each.stdout + each.stderr for each in (done, shown, again)})


@pytest.mark.slow
def test_no_piece_of_a_secret_goes_to_a_judge_or_to_langsmith(repo, tmp_path, smith):  # noqa: F811
    with ModelServer(None) as server, JudgeServer() as judge:
        judging = {"model": "judge-1", "base_url": judge.url, "metrics": {"TaskCompletionMetric": 0.5}}
        secrets, env = planted_suite(repo, tmp_path, 3, server, 40, judge=judging, langsmith={})
        alone(repo, env=env)

    assert "[secret:" in judge.received and "[secret:" in smith.received
    assert_hidden(secrets, {"judge": judge.received, "LangSmith": smith.received} | files_in(tmp_path / "cache"))


def test_no_piece_of_a_secret_or_of_a_persons_details_is_in_the_monitors_history(tmp_path):
    rng, traces, secrets, env = random.Random(4), [], [], {}
    for number in range(60):
        kind, secret, text = planted(rng)
        name, street = f"{drawn(rng, 8, 12)} {drawn(rng, 8, 12)}", f"12 {drawn(rng, 8, 20)} Road"
        env |= {f"PLANTED_{number}_TOKEN": secret} if kind == "listed" else {}
        calls = [("find", {"password": secret} if kind == "named" else {}, {"full_name": name, "address": street})]
        calls += [("send", {"text": text, "to": street}, "ok")] * 2 + [("find", {}, f"Error: {text}")]
        traces.append(run(f"I am {name}. {text}", calls, f"Sent to {street.upper()}.", id=f"t{number}"))
        secrets += [secret, *name.split(), street.split()[1]]
    tools = {"find": {"effect": "read"}, "send": {"effect": "write"}}
    write_files(tmp_path, {"export.jsonl": traces, "team/gate.yaml": {"tools": tools, "monitor": {"sample_rate": 1}}})

    done = gate("monitor", tmp_path / "export.jsonl", cwd=tmp_path / "team", env=env)
    listed = gate("review", "--json", "--limit", 0, cwd=tmp_path / "team")

    assert listed.stdout.count("duplicate-write") >= len(traces), done.stdout + done.stderr
    assert_hidden(secrets, files_in(tmp_path / "team") | {"monitor": done.stdout, "review": listed.stdout})


def test_a_finding_quotes_no_password_however_short_and_no_key_or_phone_number(repo):
    private = ["tulip-" + "garden", "x7" + "Qp", "sk_live_" + "4a" * 12, "xoxb-" + "12-ab" * 5, "415 555 " + "0134"]
    body = f"""
        for password in {private[:2]}:
            trial.tools.send(password=password, text=" or ".join({private[2:]}))
    """
    sandbox = """
        @sandbox.write()
        def send(state, password: str, text: str) -> str:
            return f"accepted {password}"
    """
    repo.commit(suite(body, [case("a", expected={"forbidden_tools": ["send"]})], sandbox=sandbox))

    done = alone(repo)

    assert done.returncode == 1 and "send(password=" in done.stdout
    written = "".join([done.stdout, *files_in(repo.path / "gate-out").values()])
    assert [text for text in private if text in written] == []
