"""Changed code that the agent can reach, and that no trial ran, gives no verdict. Harmless edits to it pass."""

import shutil

import pytest

from tests.run.test_untested_changes import untested
from tests.run.tickets import suite

DESK = '''
import logging

log = logging.getLogger(__name__)
LIMIT = 100


def handle(request):
    if request == "refund":
        return refund(request)
    total = len(request)
    if total > LIMIT:
        share = total / 2
        return pay(share)
    return None


def refund(order):
    """Pays back."""
    if not order:
        raise ValueError("no order")
    amount = len(order)
    return pay(amount)


def pay(amount):
    return amount * 100


def for_the_website():
    return 1


class Report:
    @property
    def title(self):
        return "Monthly"
'''
AGENT = {**suite("desk.handle(request)", top="import desk"), "desk.py": DESK}


def test_a_changed_function_that_no_trial_ran_is_untested_until_a_case_runs_it(repo):
    repo.commit(AGENT)
    repo.edit("desk.py", "amount * 100", "amount * 1000")

    assert "In desk.py, `pay` changed, and no trial ran it. Add a case" in untested(repo)["desk.py"]

    repo.write({"cases.jsonl": suite(cases=["a", "refund"])["cases.jsonl"]})
    assert untested(repo) == {}


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("total / 2", "total * 2", "line 12 (in `handle`)"),
        ("    return None", "    if total < 0:\n        pay(total)\n    return None", "line 15 (in `handle`)"),
        ("        share = total / 2\n", "", "line 12 (in `handle`)"),
        ('    if not order:\n        raise ValueError("no order")\n', "", "`refund`"),
        ("def pay(amount)", "def pay(amount=5)", "`pay`"),
        ("total > LIMIT", "total > 10 * LIMIT", "line 12 (in `handle`)"),
        ("LIMIT = 100", "LIMIT = 1000", "line 12 (in `handle`)"),
    ],
    ids=["branch", "new-branch", "dropped-step", "dropped-guard", "default", "condition", "limit"],
)
def test_an_edit_that_no_trial_came_to_is_named(repo, old, new, named):
    repo.commit(AGENT)
    repo.edit("desk.py", old, new)
    assert f"In desk.py, {named} changed" in untested(repo)["desk.py"]


@pytest.mark.parametrize(
    ("handler", "stops"),
    [
        ("log.exception('no length'); raise", False),
        ("return f'Sorry, that did not work: {error}'", False),
        ("return {'error': str(error)}", False),
        ("total = {'error': str(error)}", False),
        ("print('no length'); return tool_error('no length')", False),
        ("return {'done': True, 'error': None}", True),
        ("request.rollback(); raise", False),
        ("request.rollback()", True),
        ("request.commit(); raise", True),
        ("return 'Refunded.'", True),
        ("return f'Error, so paid {pay(1)}'", True),
        ("total = 0", True),
        ("pass", True),
    ],
)
def test_an_error_branch_needs_a_trial_unless_it_only_gives_up(repo, handler, stops):
    repo.commit(AGENT)
    guarded = f"try:\n        total = len(request)\n    except TypeError as error:\n        {handler}"
    repo.edit("desk.py", "total = len(request)", guarded)
    assert ("desk.py" in untested(repo)) == stops


@pytest.mark.parametrize(
    ("attempt", "handler", "stops"),
    [
        ("return ask(request)", "time.sleep(2**attempt)", False),
        ("total = ask(request)", "time.sleep(1); continue", False),
        ("total = ask(request)", "pass", True),
        ("return ask(request)", "pay(1)", True),
        ("return pay(request)", "time.sleep(1)", True),
        ("ask(request); return pay(request)", "time.sleep(1)", True),
    ],
)
def test_asking_the_model_again_needs_no_trial_but_repeating_anything_else_does(repo, attempt, handler, stops):
    functions = f"""
def ask(request):
    return client.chat.completions.create() if request == "never" else 1

def once(request):
    {attempt}
"""
    repo.commit({**AGENT, "desk.py": DESK.replace("    total = len", "    once(request)\n    total = len") + functions})
    loop = "for attempt in range(3):\n"
    loop += f"        try:\n            {attempt}\n        except OSError:\n            {handler}"
    repo.edit("desk.py", f"request):\n    {attempt}", f"request):\n    {loop}")
    assert ("desk.py" in untested(repo)) == stops


def test_edits_that_change_nothing_that_the_agent_could_do_pass(repo):
    repo.commit({**AGENT, "old.py": "def gone():\n    return 1\n"})
    moved = "def send_money(cents: int) -> int:\n    # In cents.\n    return (cents\n        * 100)\n"
    repo.write({"old.py": None, "money.py": moved})
    for old, new in [
        ("def pay(amount):\n    return amount * 100\n", ""),
        ("pay(", "send_money("),
        ("import logging", "import logging\nfrom money import send_money"),
        ("refund(", "give_back("),
        ("share", "half"),
        ("LIMIT", "MOST"),
        ('"""Pays back."""', '"""Pays it all back."""\n    log.info("refund of %s", order)'),
        ("amount = len", "amount: int = len"),
        (
            "    total = len(request)",
            "    total = len(request) + 0\n    if total < 0:\n        raise ValueError(total)",
        ),
        ("return 1", "return 2"),
        ("Monthly", "Weekly"),
    ]:
        repo.edit("desk.py", old, new)
    assert untested(repo) == {}


def test_a_number_may_get_a_name_and_an_edit_to_it_is_one_to_its_users(repo):
    repo.commit(AGENT)
    repo.edit("desk.py", "amount * 100", "amount * CENTS")
    repo.edit("desk.py", "LIMIT = 100", "LIMIT = 100\nCENTS = 100")
    assert untested(repo) == {}

    repo.commit()
    repo.edit("desk.py", "CENTS = 100", "CENTS = 1000")
    assert "In desk.py, `pay` changed" in untested(repo)["desk.py"]


def test_a_constant_may_move_to_a_module_and_an_edit_there_counts(repo):
    repo.commit(AGENT)
    repo.write({"config.py": "LIMIT = 100\nCENTS = 100\n"})
    repo.edit("desk.py", "LIMIT = 100", "import config")
    repo.edit("desk.py", "> LIMIT", "> config.LIMIT")
    repo.edit("desk.py", "amount * 100", "amount * config.CENTS")
    assert untested(repo) == {}

    repo.edit("config.py", "CENTS = 100", "CENTS = 1000")
    assert "In desk.py, `pay` changed" in untested(repo)["desk.py"]


@pytest.mark.parametrize(("also", "stops"), [("self.code = 400", False), ("pay(1)", True)])
def test_a_class_of_errors_needs_no_trial_unless_it_acts(repo, also, stops):
    repo.commit(AGENT)
    error = f"""class DeskError(Exception):
    def __init__(self, text):
        super().__init__(text)
        {also}
    def __str__(self):
        return f"Desk: {{self.args}}"
"""
    repo.edit("desk.py", "def pay(", f"{error}\ndef pay(")
    repo.edit("desk.py", "    return None", "    if total < 0:\n        raise DeskError('short')\n    return None")
    assert ("desk.py" in untested(repo)) == stops


def test_a_function_that_moves_to_a_module_and_is_called_through_it_passes(repo):
    repo.commit(AGENT)
    repo.write({"money.py": "def pay(amount):\n    return amount * 100\n"})
    repo.edit("desk.py", "def pay(amount):\n    return amount * 100\n", "import money\n")
    repo.edit("desk.py", "pay(", "money.pay(")
    assert untested(repo) == {}


def indirect(n):
    body = """
    if request == "never":
        import lazy
        importlib.import_module(f"skills.{request}").use(lazy.RATE)
        getattr(commands.Commands(), f"do_{request}")()
        subprocess.run([sys.executable, "job.py"])
        framework.Search()
    """
    return suite(body, top="import importlib, commands, framework, registered") | {
        "lazy.py": f"RATE = {n}\n",
        "skills/pay.py": f"def use(rate):\n    return {n}\n",
        "commands.py": f"class Commands:\n    def do_pay(self):\n        return {n}\n",
        "job.py": f"def main():\n    return {n}\nif __name__ == '__main__':\n    main()\n",
        "framework.py": f"import json\nclass Search(json.JSONEncoder):\n    def default(self, o):\n        return {n}",
        "registered.py": f"TOOLS = []\n@TOOLS.append\ndef pay():\n    return {n}\n",
    }


def test_code_that_is_reached_without_being_named_is_untested(repo):
    repo.commit(indirect(1))
    repo.write({**indirect(2), "deploy.py": "def main():\n    return 2\nmain()\n"})
    assert untested(repo).keys() == indirect(1).keys() - suite().keys()


def test_code_that_runs_in_a_fork_or_in_a_program_with_its_own_variables_is_tested(repo):
    body = """
    if not (child := os.fork()):
        os._exit(shared.forked() * 0)
    os.waitpid(child, 0)
    subprocess.run([sys.executable, "-m", "server"], env={}, check=True)
    """

    def files(n):
        shared = f"def forked():\n    return {n}\ndef served():\n    return {n}\n"
        return suite(body, top="import shared") | {"shared.py": shared, "server.py": "import shared\nshared.served()"}

    repo.commit(files(1))
    repo.write(files(2))
    assert untested(repo) == {}
    assert repo.report()["coverage"]["changed_functions"] == 2


def program(*command):
    cases = [{"id": "a", "input": "a", "answer": {"contains": ["hello"]}}]
    config = {"agent": {"command": command, "install": "none"}, "dataset": "cases.jsonl", "trials": 1}
    return {"gate.yaml": config, "cases.jsonl": cases, ".gitignore": "gate-out/"}


def test_a_python_program_is_watched_like_a_python_agent(repo):
    script = """
    import sys
    def greet():
        return "hello 1"
    def refund():
        return 1
    if __name__ == "__main__":
        assert __file__.endswith("agent.py")
        print(refund() if "refund" in sys.stdin.read() else greet())
    """
    repo.commit({**program("python", "agent.py"), "agent.py": script})
    repo.edit("agent.py", "1", "2")
    assert "In agent.py, `refund` changed" in untested(repo)["agent.py"]
    assert repo.report()["candidate"]["pass_rate"] == 1


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_in_another_language_a_file_that_is_named_and_never_loaded_is_untested(repo):
    agent = (
        'if (process.env.NEVER) await import("./lib/pay.mjs"), await import("./lib/note.mjs");\nconsole.log("hello")'
    )
    files = dict.fromkeys(["lib/pay.mjs", "lib/note.mjs", "site/pay.mjs"], "export const rate = 1;")
    repo.commit({**program("node", "agent.mjs"), "agent.mjs": agent, **files})
    repo.write(dict.fromkeys(files, "export const rate = 2;") | {"lib/note.mjs": "// A rate.\nexport const rate=1;"})
    assert untested(repo).keys() == {"lib/pay.mjs"}


GUARD = "    if len(request) > LIMIT:\n        return {'error': 'too long'}\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("guard", "said"),
    [
        ("", "`handle` has lost a check that refused something. Restore it"),
        (GUARD.replace("> LIMIT", "> 10 * LIMIT"), "line 9 (in `handle`) changed"),
        (GUARD.replace("LIMIT:", "LIMIT or not request:"), None),
        ("    if refused := check(request):\n        raise ValueError(refused)\n", None),
    ],
    ids=["deleted", "loosened", "widened", "moved"],
)
def test_a_guard_that_no_case_meets_may_not_go_or_get_another_limit(repo, guard, said):
    start = "def handle(request):\n"
    repo.commit({**AGENT, "desk.py": DESK.replace(start, start + GUARD)})
    helper = f"\n\ndef check(request):\n{GUARD}" * ("check" in guard)
    repo.write({"desk.py": DESK.replace(start, start + guard) + helper})
    found = untested(repo)
    assert said in found["desk.py"] if said else found == {}


def test_a_program_that_changed_code_leaves_running_is_waited_for(repo, tmp_path):
    late = f"subprocess.Popen('sleep 0.3; touch {tmp_path}/ledger', shell=True)"
    repo.run_change(suite(top="import subprocess"), suite(late, top="import subprocess"))
    assert any(name.startswith("outside-access") for name in repo.blocking())
