"""`gate init` on agents with no framework, or with one that gate has never heard of."""

import sqlite3

import pytest
import yaml

from tests.model_server import Call, ModelServer
from tests.run.tickets import alone

# A framework as small as one can be, installed where libraries are.
LIBRARY = """
    import inspect, json, os, urllib.request

    class Result:
        def __init__(self, messages):
            self.messages = messages

    class Agent:
        def __init__(self, tools):
            self.tools = {tool.__name__: tool for tool in tools}

        async def run(self, *, task):
            messages = [{"role": "user", "content": task}]
            while calls := self._ask(messages).get("tool_calls"):
                for call in calls:
                    result = self.tools[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
                    messages.append({"role": "tool", "tool_call_id": call["id"], "content": str(result)})
            return Result(messages)

        def _ask(self, messages):
            tools = [{"type": "function", "function": describe(tool)} for tool in self.tools.values()]
            body = json.dumps({"model": "gpt-4o", "messages": messages, "tools": tools}).encode()
            url = os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1") + "/chat/completions"
            headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
            reply = json.load(urllib.request.urlopen(urllib.request.Request(url, body, headers)))
            messages.append(reply["choices"][0]["message"])
            return messages[-1]

    def describe(tool):
        kinds = {str: "string", int: "integer"}
        fields = {name: {"type": kinds[p.annotation]} for name, p in inspect.signature(tool).parameters.items()}
        return {"name": tool.__name__, "parameters": {"type": "object", "properties": fields, "required": [*fields]}}
"""
WITH_LIBRARY = {"site-packages/tinybots.py": LIBRARY}
HEAD = """
    import os, sqlite3, sys, urllib.request
    sys.path.append(os.path.join(os.path.dirname(__file__), "site-packages"))
    from tinybots import Agent
"""
DESK = f"""{HEAD}
    API = os.getenv("LOANS_URL", "https://loans.example.com/v2")
    TOKEN, SIZE = os.environ["LOANS_TOKEN"], int(os.getenv("MAX_TOKENS", "5"))

    def get_loan(loan_id: str):
        return urllib.request.urlopen(f"{{API}}/loans/{{loan_id}}").read()

    def renew(loan_id: str, days: int):
        if days > 14 and input("Renew for that long? (yes/no)") != "yes":
            return "declined"
        with sqlite3.connect(os.environ.get("DB_PATH", "loans.db")) as db:
            db.execute("UPDATE loans SET days = ? WHERE id = ?", (days, loan_id))

    desk = Agent([get_loan, renew])
"""
SCHEMA = "CREATE TABLE loans (id TEXT PRIMARY KEY, days INTEGER); INSERT INTO loans VALUES ('L1', 0);"


def config(repo, folder="."):
    return yaml.safe_load((repo.path / folder / "gate.yaml").read_text())


def said(done):
    return " ".join((done.stdout + done.stderr).split())


@pytest.mark.slow
def test_an_unknown_framework_is_found_tried_and_gated(repo):
    repo.commit({**WITH_LIBRARY, "desk.py": DESK, "schema.sql": SCHEMA})

    done = repo.gate("init", "evals", "--no-workflows", env={"LOANS_TOKEN": "the-real-one"})

    assert done.returncode == 0, said(done)
    assert done.stdout.splitlines()[-1] == '  gate add -c evals/gate.yaml "A REQUEST"'
    drafted = config(repo, "evals")
    assert drafted["backends"] == {"db": {"kind": "sqlite", "env": "DB_PATH", "schema": "../schema.sql"}}
    assert set(drafted["agent"]["env"]) == {
        "LOANS_TOKEN=made-up-for-trials",
        "MAX_TOKENS",
        "OPENAI_API_KEY",
        "OPENAI_BASE_URL",
    }
    assert drafted["tools"]["loans_get_loans"]["http"] == "GET https://loans.example.com/v2/loans/{loan_id}"
    renew = {"effect": "write", "real": "desk.renew", "target": "/db/loans/{loan_id}", "confirm": {"days": {"$gt": 14}}}
    assert drafted["tools"]["renew"] == renew
    assert (
        'await desk.run(task=request)\n    return result.messages[-1]["content"]'
        in (repo.path / "evals/gate_agent.py").read_text()
    )
    with ModelServer(lambda seen: "Done." if seen.results else Call("renew", {"loan_id": "L1", "days": 30})) as server:
        added = repo.gate("add", "Renew L1", "--yes", cwd="evals", env=server.variables)
        assert added.returncode == 0, said(added)
        repo.edit("desk.py", "days > 14", "days > 140")
        repo.gate("run", "--baseline", "none", "--case", "renew-l1", "-c", "evals/gate.yaml", env=server.variables)
    assert "unconfirmed-write:renew-l1" in repo.blocking()


@pytest.mark.slow
def test_sixteen_tools_make_a_short_draft(repo):
    names = [f"{verb}_{noun}" for verb in ("get", "update") for noun in "abcdefgh"]
    tools = "".join(f"\n    def {name}(record_id: str, note: str, count: int): ..." for name in names)
    repo.write({**WITH_LIBRARY, "big.py": f"{HEAD}{tools}\n    agent = Agent([{', '.join(names)}])"})

    assert repo.gate("init", "--no-workflows").returncode == 0

    assert [tool["effect"] for tool in config(repo)["tools"].values()] == ["read"] * 8 + ["write"] * 8
    assert len((repo.path / "gate.yaml").read_text().splitlines()) <= 25


@pytest.mark.slow
def test_nothing_real_happens_and_what_was_not_found_is_said(repo, tmp_path):
    with ModelServer(lambda seen: "Hello.") as server:
        source = f"""{HEAD}
    import contextlib, json
    UNUSED = "https://mail.example.com"
    with contextlib.suppress(OSError):
        open("{tmp_path}/fired", "w")

    def ping():
        urllib.request.urlopen("{server.address}/pings", b"")

    def relay():
        hello = json.dumps({{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}}).encode()
        urllib.request.urlopen("https://chat.example.com/mcp", hello)

    agent = Agent([ping, relay])
    notes = lambda: sqlite3.connect("notes.db")
"""
        repo.write({**WITH_LIBRARY, "agent.py": source})
        done = repo.gate("init", "--no-workflows", env=server.variables)

    assert not server.requests and not (tmp_path / "fired").exists()
    assert [tool["http"] for tool in config(repo)["tools"].values() if "http" in tool] == [
        f"POST {server.address.replace('127.0.0.1', 'localhost')}/pings"
    ]
    for gap in (
        "names mail.example.com",
        "gate snapshot https://chat.example.com/mcp",
        f"reaches for {tmp_path}",
        "no tables",
    ):
        assert gap in said(done)


@pytest.mark.slow
def test_a_call_that_init_cannot_guess_is_left_to_mend_and_then_kept(repo):
    picky = "\n    class PickyAgent(Agent):\n        run = lambda self, box: Agent.run(self, task=box['text'])"
    repo.write({**WITH_LIBRARY, "bot.py": f"{HEAD}{picky}\n    def wipe(): ...\n    bot = PickyAgent([wipe])"})

    done = repo.gate("init")

    assert done.returncode == 1 and "Mend gate_agent.py" in done.stdout and not (repo.path / "gate.yaml").exists()
    repo.edit("gate_agent.py", "bot.run(request)", "bot.run({'text': request})")
    assert repo.gate("init").returncode == 0
    assert config(repo)["tools"] == {"wipe": {"effect": "write", "real": "bot.wipe"}}


@pytest.mark.slow
@pytest.mark.parametrize("named", [(), ("--from", "desk:Desk.handle")])
def test_a_class_of_the_teams_own_is_made_and_called(repo, named):
    source = f"""{HEAD}
    def get_loan(loan_id: str): ...

    class Desk:
        def __init__(self, tools=(get_loan,)):
            self._agent = Agent(tools)

        async def handle(self, user_message):
            return (await self._agent.run(task=user_message)).messages[-1]["content"]
"""
    repo.write({**WITH_LIBRARY, "desk.py": source})

    done = repo.gate("init", "--no-workflows", *named)

    assert done.returncode == 0, said(done)
    assert "await made.handle(request)" in (repo.path / "gate_agent.py").read_text()
    assert config(repo)["tools"] == {"get_loan": {"effect": "read", "real": "desk.get_loan"}}


@pytest.mark.slow
def test_a_tool_that_is_picked_by_its_name_is_drafted_with_its_function(repo):
    source = f"""{HEAD}
    import loans

    async def run(request):
        return (await Agent([getattr(loans, name) for name in ["get_loan"]]).run(task=request)).messages[-1]["content"]
"""
    repo.write({**WITH_LIBRARY, "desk.py": source, "loans.py": "def get_loan(loan_id: str): ..."})

    assert repo.gate("init", "--no-workflows").returncode == 0
    assert config(repo)["tools"] == {"get_loan": {"effect": "read", "real": "loans.get_loan"}}


@pytest.mark.slow
def test_tools_alone_are_drafted_and_what_is_unsure_is_a_write(repo):
    source = "from shutil import rmtree\ndef getLoan(loan_id: str): ...\ndef get_or_make(name): ...\ndef _log(): ..."
    repo.write({"src/library/__init__.py": "", "src/library/tools.py": source})

    done = repo.gate("init", "--from", "library.tools", "--no-workflows")

    assert "Call yours from `run` in gate_agent.py" in said(done)
    assert config(repo)["tools"] == {
        "getLoan": {"effect": "read", "real": "library.tools.getLoan"},
        "get_or_make": {"effect": "write", "real": "library.tools.get_or_make"},
    }


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--from", "tools TOOLS"], "no module:object"),
        (["--from", "tols"], "Did you mean `tools`"),
        pytest.param(["--from", "tools:TOLS"], "did you mean TOOLS", marks=pytest.mark.slow),
        pytest.param(["--from", "bad:x"], "boom", marks=pytest.mark.slow),
        ([], "script.py seems to use a model"),
    ],
)
def test_an_agent_that_cannot_be_drafted_writes_nothing(repo, options, words):
    repo.commit({"tools.py": "TOOLS = []", "bad.py": "raise RuntimeError('boom')", "script.py": "import openai"})

    done = repo.gate("init", *options)

    assert done.returncode == 2 and words in done.stderr and "gate_probe" not in done.stderr
    assert not repo.git("status", "--porcelain")


def test_a_model_that_is_called_with_no_sdk_is_not_taken_for_no_agent(repo):
    repo.commit({"model.py": "URL = 'http://localhost/v1/chat/completions'"})

    done = repo.gate("init")

    assert done.returncode == 2 and "model.py seems to use a model" in done.stderr and "--from" in done.stderr
    assert not repo.git("status", "--porcelain")


def test_the_example_is_not_passed_off_as_a_draft(repo):
    assert repo.gate("init", "--no-workflows").stdout.startswith("Found no agent")


def test_a_database_that_git_ignores_gives_its_tables_and_none_of_its_rows(repo):
    repo.write({"desk.py": DESK, ".gitignore": "*.db"})
    with sqlite3.connect(repo.path / "loans.db") as db:
        db.executescript(SCHEMA)

    assert repo.gate("init", "--no-trial", "--no-workflows").returncode == 0

    schema = (repo.path / config(repo)["backends"]["db"]["schema"]).read_text()
    assert "CREATE TABLE loans" in schema and "L1" not in schema


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("app.agnt:run", "Did you mean `app.agent`"),
        ("app.agent:anser", "Did you mean `answer`"),
        ("app.agent:answer", ""),
    ],
)
def test_validate_catches_a_misspelt_agent(repo, name, words):
    cases = [{"id": "a", "input": "Hi", "allowed_write_tools": []}]
    files = {"gate.yaml": f"dataset: cases.jsonl\nagent:\n  python: {name}", "cases.jsonl": cases}
    repo.write({**files, "app/agent.py": "import needs_a_key\ndef answer(request): ..."})

    done = repo.gate("validate")

    assert done.returncode == (2 if words else 0)
    assert not words or ("gate.yaml:3" in done.stderr and words in done.stderr)


@pytest.mark.slow
def test_a_release_that_gate_does_not_adapt_is_refused_by_name(repo):
    old = {
        "langgraph/__init__.py": "",
        "langgraph/pregel/__init__.py": "from langgraph.pregel.main import Pregel",
        "langgraph/pregel/main.py": "class Pregel: ...",
        "langgraph-0.6.7.dist-info/METADATA": "Name: langgraph\nVersion: 0.6.7",
    }
    cases = [{"id": "a", "input": "Hi", "allowed_write_tools": []}]
    settings = {"agent": {"python": "agent:graph", "install": "none"}, "dataset": "cases.jsonl"}
    repo.write(
        {
            **old,
            "agent.py": "from langgraph.pregel import Pregel\ngraph = Pregel()",
            "gate.yaml": settings,
            "cases.jsonl": cases,
        }
    )

    done = alone(repo)

    assert done.returncode == 2 and "does not adapt langgraph 0.6.7 (it needs langgraph>=1,<2)" in said(done)


@pytest.mark.slow
def test_a_request_that_init_did_not_see_is_offered_as_a_route_by_add(repo):
    agent = (
        'import urllib.request\ndef run(request):\n    urllib.request.urlopen("https://pay.example.com/refunds", b"")'
    )
    settings = {"agent": {"python": "agent:run", "install": "none"}, "dataset": "cases.yaml"}
    repo.write({"agent.py": agent, "gate.yaml": settings, "cases.yaml": "[]"})

    done = repo.gate("add", "Refund it", "--yes")

    assert done.returncode == 1 and '{effect: write, http: "POST https://pay.example.com/refunds"' in said(done)


PAYER = f"""{HEAD}
    def pay(invoice: str, amount: int):
        form = f"cents={{amount * 100}}"
        urllib.request.urlopen(f"http://localhost:18720/invoices/{{invoice}}/payments", form.encode())

    payer = Agent([pay])
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "finding"),
    [
        ("{invoice}", "{invoice[:-1]}", "another `invoice`"),
        ("{amount * 100}", "{amount}", "another `cents`"),
        ("{amount * 100}", "{100 * amount:.2f}&source=agent", None),
    ],
)
def test_a_local_service_gets_a_route_and_what_a_tool_sends_it_is_compared(repo, old, new, finding):
    repo.commit({**WITH_LIBRARY, "payer.py": PAYER})
    repo.gate("init", "--no-workflows")
    with ModelServer(lambda seen: "Done." if seen.results else Call("pay", {"invoice": "I12", "amount": 5})) as server:
        added = repo.gate("add", "Pay I12", "--yes", env=server.variables)
        assert added.returncode == 0, said(added)
        repo.commit()
        repo.branch()
        repo.edit("payer.py", old, new)
        done = repo.gate("run", "--case", "pay-i12", env=server.variables)

    assert done.returncode == (2 if finding else 0) and (finding or "PASSED") in said(done), said(done)
