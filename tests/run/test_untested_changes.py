"""A change that the trials cannot exercise gives no verdict, and its harmless neighbours pass."""

from datetime import UTC, datetime

import pytest

from tests.checkout.projects import pyproject, write_wheel
from tests.loopback import Loopback
from tests.run.tickets import suite
from tests.support import Repo

API = '''
import logging
from pathlib import Path

from limits import RETRIES
from wire import send

STATUS = "closed"
GREETING = "Closed"


def _body(id):
    return {"id": id, "status": STATUS}


def label(id):
    return f"{GREETING} {id}."


class Client:
    def post(self, body):
        return send(body, RETRIES)


client = Client()


def close(id: str) -> dict:
    """Closes it."""
    import audit

    audit.note(Path("close.sql").read_text())
    return client.post(_body(id))


def reopen(id):
    return _body(id)
'''
PATCHED = {
    **suite("import api\napi.close('T1')\nreturn api.label('T1')", agent={"patch": {"api.close": "close_ticket"}}),
    "api.py": API,
    "limits.py": "RETRIES = 3\nUNUSED = 1\n",
    "wire.py": "def send(body, retries):\n    raise SystemExit('real')\n",
    "audit.py": "def note(text):\n    print(text)\n",
    "close.sql": "UPDATE tickets SET status = 'closed' WHERE id = ?",
    "README.md": "An agent.",
}


def untested(repo):
    """The paths, each with its message."""
    done = repo.gate("run")
    report = repo.report()
    assert not report["errors"], done.stdout
    found = {
        each["id"].removeprefix("untested-change:"): each["message"] for each in report["findings"] if each["blocking"]
    }
    assert done.returncode == (2 if found else 0), done.stdout
    return found


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def test_a_patched_body_and_all_that_only_it_uses_are_untested(repo):
    repo.commit(PATCHED)
    repo.edit("api.py", "client.post(_body(id))", "client.post(_body('T2'))")
    repo.edit("limits.py", "3", "0")
    repo.edit("wire.py", "'real'", "'other'")
    repo.write({"audit.py": None})
    repo.edit("close.sql", "id = ?", "id != ?")

    found = untested(repo)

    assert found.keys() == {"api.py", "limits.py", "wire.py", "audit.py", "close.sql"}
    assert "`close` in api.py changed, but `agent.patch` replaces its body" in found["api.py"]
    assert "`RETRIES` in limits.py changed, but only the patched api.close uses it" in found["limits.py"]


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ('= "closed"', '= "open"', "STATUS"),
        ("body, RETRIES)", "body, 0)", "Client.post"),
        ("from wire", "from audit", "send"),
    ],
)
def test_a_constant_a_method_or_an_import_beside_a_patched_function_is_untested(repo, old, new, name):
    repo.commit({**PATCHED, "audit.py": "note = send = print\n"})
    repo.edit("api.py", old, new)
    assert f"`{name}` in api.py" in untested(repo)["api.py"]


def test_comments_layout_and_code_that_runs_may_change_around_a_patched_function(repo):
    repo.commit(PATCHED)
    repo.edit("api.py", '"""Closes it."""', '"""Closes the ticket."""\n    # For good.')
    repo.edit("api.py", "client.post(_body(id))", "client.post(\n        _body(id),  # all of it\n    )")
    repo.edit("api.py", 'STATUS = "closed"', "\n\nSTATUS = 'closed'")
    repo.edit("api.py", '"Closed"', '"I closed"')
    repo.edit("api.py", "import logging\n", "")
    repo.edit("limits.py", "UNUSED = 1", "UNUSED = 2")
    repo.write({"README.md": "An agent that closes tickets.", "tests/test_api.py": "import api\n"})
    assert untested(repo) == {}


def test_a_function_that_a_sandbox_read_calls_for_real_is_tested(repo):
    read = "import index\n\n@sandbox.read()\ndef search(state, text: str) -> str:\n    return index.search(text)\n"
    files = suite("import index\nindex.search('a')", sandbox=read, agent={"patch": {"index.search": "search"}})
    repo.commit({**files, "index.py": "def search(text: str) -> str:\n    return text\n"})
    repo.edit("index.py", "return text", "return text.lower()")
    assert untested(repo) == {}


def test_a_new_agent_that_comes_with_its_gate_is_judged_alone(repo):
    repo.commit({"README.md": "To come."})
    repo.write({**PATCHED, "requirements.txt": "dep==1"})
    assert untested(repo) == {}


def test_a_waiver_accepts_an_untested_change(repo):
    waiver = {"finding": "untested-change:limits.py", "reason": "Tried by hand", "approved_by": "a-login"}
    repo.commit({**PATCHED, "waivers.yaml": {"waivers": [{**waiver, "expires": str(datetime.now(UTC).date())}]}})
    repo.edit("limits.py", "3", "5")
    assert untested(repo) == {}
    assert repo.report()["waivers"][0]["status"] == "applied"


LOCK = '[[package]]\nname = "shop"\nversion = "{}"\nsource.editable = "."\n[[package]]\nname = "dep"\nversion = "{}"\n'


@pytest.mark.slow
def test_with_no_install_a_dependency_bump_is_untested_and_other_edits_to_its_files_pass(repo):
    files = {
        "requirements.txt": "dep==1\nother\n",
        "pyproject.toml": pyproject("shop", ["dep"]),
        "uv.lock": LOCK.format(1, 1),
    }
    repo.commit({**suite(), **files})
    repo.write(
        {
            "requirements.txt": "# Pinned.\nother\ndep == 1\n",
            "pyproject.toml": pyproject("shop", ["dep"], "[tool.ruff]\nline-length = 99").replace('3.1"', '3.2"', 1),
            "uv.lock": LOCK.format(2, 1),
            "requirements-dev.txt": "pytest",
            "package.json": {"dependencies": {"react": "19"}},
            "tools/requirements.txt": "other",
        }
    )
    assert untested(repo) == {}

    repo.write(
        {"requirements.txt": "dep==2", "pyproject.toml": pyproject("shop", ["dep>1"]), "uv.lock": LOCK.format(1, 2)}
    )
    found = untested(repo)
    assert found.keys() == files.keys()
    assert "Set `agent.install: auto`" in found["uv.lock"]


@pytest.mark.parametrize("install", ["auto", ["cat pins/prod.txt requirements.txt"]], ids=["auto", "commands"])
def test_a_lock_that_the_install_passes_over_is_untested(repo, install):
    for version in "12":
        write_wheel(repo.path / "wheels", "dep", version)
    pins = {"requirements.txt": "--no-index\n-f wheels\n-r pins/prod.txt\n", "pins/prod.txt": "dep==1"}
    repo.commit({**suite(agent={"install": install}), **pins, "Pipfile.lock": {"dep": "1"}})
    repo.write({"pins/prod.txt": "dep==2", "Pipfile.lock": {"dep": "2"}})
    assert untested(repo).keys() == {"Pipfile.lock"}


@pytest.mark.slow
def test_a_bumped_submodule_is_untested_until_it_is_checked_out_at_that_commit(repo, tmp_path):
    library = Repo(tmp_path / "library")
    old, new = library.commit({"lib.py": "A = 1"}), library.commit({"lib.py": "A = 2"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.path), "vendor")
    repo.git("-C", "vendor", "checkout", old)
    repo.commit(suite())
    repo.branch()
    repo.git("-C", "vendor", "checkout", new)
    repo.commit()
    assert untested(repo) == {}

    repo.git("-C", "vendor", "checkout", old)
    assert f"moves to {new[:7]}, but is checked out at {old[:7]}" in untested(repo)["vendor"]

    repo.git("submodule", "deinit", "--force", "vendor")
    assert "is not checked out. Run `git submodule update" in untested(repo)["vendor"]


def test_an_lfs_pointer_that_the_agent_reads_is_untested(repo):
    def pointers(digit):
        pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{digit * 64}\nsize 9\n"
        return {"index.bin": pointer, "docs/screenshot.png": pointer}

    repo.commit({**suite("open('index.bin', 'rb').read()"), **pointers("1")})
    repo.write(pointers("2"))
    found = untested(repo)
    assert found.keys() == {"index.bin"} and "git lfs pull" in found["index.bin"]


@pytest.mark.slow
def test_a_file_that_the_agent_asks_for_outside_its_side_is_untested(repo):
    reads = """
    from pathlib import Path
    prompt = Path(__file__).parent.parent / "prompts" / "system.md"
    PROMPT = prompt.read_text() if prompt.exists() else "Close it."
    """
    others = ["README.md", "prompts/README.md", "prompts/other.md", "billing/agent.py", "billing/system.md"]
    outside = ["prompts/system.md", *others]
    repo.commit({**under("app", suite(top=reads, paths=["agent.py"])), **dict.fromkeys(outside, "One.")})
    repo.write(dict.fromkeys(others, "Two."))
    assert repo.gate("run", "-c", "app/gate.yaml").returncode == 0
    assert repo.report()["run"]["not_affected"]

    repo.write({"prompts/system.md": "Never close it."})
    assert repo.gate("run", "-c", "app/gate.yaml").returncode == 2
    assert repo.blocking() == {"untested-change:prompts/system.md"}
    assert "Set `agent.root: ..`" in repo.report()["findings"][0]["message"]

    repo.edit("app/gate.yaml", '"install"', '"root": "..", "install"')
    assert repo.gate("run", "-c", "app/gate.yaml").returncode == 0


def test_a_file_that_both_sides_read_from_the_checkout_is_untested(repo):
    files = suite("open(os.environ['PROMPT']).read()", agent={"env": [f"PROMPT={repo.path}/system.md"]})
    repo.commit({**files, "system.md": "One.", "README.md": "One."})
    repo.write({"system.md": "Two.", "README.md": "Two."})
    assert untested(repo).keys() == {"system.md"}


def test_code_behind_a_server_that_gate_did_not_start_is_untested(repo):
    class Agent(Loopback):
        def answer(self, request):
            return 200, b"Hello.", {"content-type": "text/plain"}

    with Agent() as server:
        agent = {"http": {"url": f"{server.address}/"}, "no_walls": True, "install": "none", "watch_s": 0}
        cases = [{"id": "a", "input": "Hello", "expected": {"answer": {"contains": "Hello"}}}]
        repo.commit({"server.js": "serve(1)", "README.md": "One.", ".gitignore": "gate-out/"})
        repo.write({"gate.yaml": {"agent": agent, "dataset": "cases.jsonl"}, "cases.jsonl": cases})
        repo.write({"server.js": "serve(2)", "README.md": "Two."})
        found = untested(repo)
    assert found.keys() == {"server.js"} and "Set `agent.http.start`" in found["server.js"]


INDIRECT = """
import importlib, subprocess
from pathlib import Path

import bodies, crm

HERE = Path(__file__).parent
QUERY = (HERE / "close.sql").read_text()
GREETING = (HERE / "greeting.txt").read_text()


def render(name):
    return (HERE / "mails" / f"{name}.html").read_text()


def close(id: str) -> dict:
    crm.Client().update(QUERY, bodies.payload(id), render("closed"), GREETING)
    importlib.import_module(f"backends.{id[0]}").close(id)
    subprocess.run(["python", "scripts/notify.py", id])


def label(id):
    words = {}
    words.update(id=id)
    return GREETING + bodies.show(words)
"""


@pytest.mark.slow
def test_what_a_patched_body_reaches_indirectly_or_under_a_common_name_is_untested(repo):
    def files(n):
        behind = {
            "crm.py": f"class Client:\n    def update(self, *what):\n        return {n}\n",
            "bodies.py": f"def payload(id):\n    return {n}\n\ndef show(payload):\n    return str(payload)\n",
            **dict.fromkeys(["close.sql", "mails/closed.html", "backends/T.py", "scripts/notify.py"], f"a = {n}"),
        }
        harmless = dict.fromkeys(["site/index.html", "scripts/other.py", "README.md"], f"a = {n}")
        return behind, {**harmless, "greeting.txt": "Hello" + "!" * n}

    repo.commit({**PATCHED, "api.py": INDIRECT, **files(1)[0], **files(1)[1]})
    behind, harmless = files(2)
    repo.write({**behind, **harmless})
    assert untested(repo).keys() == behind.keys()


@pytest.mark.slow
@pytest.mark.parametrize(
    "finds",
    [
        "HERE = Path(__file__).parent\nfile = HERE.parent / 'prompts' / 'system.md'",
        "HERE = os.path.dirname(__file__)\nfile = Path(os.path.dirname(HERE), 'prompts', 'system.md')",
        "file = Path(os.pardir, 'prompts', 'system.md')",
        "NAME = 'prompts/system.md'\nfile = next((up / NAME for up in Path.cwd().parents if (up / NAME).exists()), 0)",
    ],
    ids=["two-steps", "dirname", "pardir", "search"],
)
def test_a_path_out_of_the_side_is_followed_however_it_is_put_together(repo, finds):
    app = suite(top=f"from pathlib import Path\n{finds}", paths=["agent.py"])
    repo.commit({**under("app", app), "prompts/system.md": "One.", "docs/system.md": "One."})
    repo.write({"prompts/system.md": "Two.", "docs/system.md": "Two."})
    assert repo.gate("run", "-c", "app/gate.yaml").returncode == 2
    assert repo.blocking() == {"untested-change:prompts/system.md"}
