"""What `gate init` tells from a project's files alone."""

from pathlib import Path

import pytest

from gate.checkout.sources import Sources
from gate.init import finding, glue
from gate.init.settings import Settings
from tests.support import write_files

PROJECTS = Path(__file__).with_name("projects")


def sources(folder):
    return Sources(folder, [str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()])


@pytest.mark.parametrize(
    ("project", "given", "agent", "module"),
    [
        ("langgraph", "desk.graph:graph", "src/desk/graph.py:graph", ("desk.graph", "src")),
        ("openai_agents", "airline", "airline.py:triage", ("airline", "")),
        ("pydantic_ai", "bank.py", "bank.py:support", ("bank", "")),
        ("google_adk", "expenses/agent.py", "expenses/agent.py:root_agent", ("expenses.agent", "")),
    ],
)
def test_the_agent_is_the_one_that_leads_to_the_others_and_never_main(project, given, agent, module):
    files = sources(PROJECTS / project)

    assert str(finding.candidates(files)[0]) == str(finding.named(files, given)) == agent
    assert finding.import_name(files, agent.partition(":")[0]) == module


@pytest.mark.parametrize(
    ("files", "agent"),
    [
        ({"a.py": "def build():\n    return create_agent(model)"}, "a.py:build"),
        ({"a.py": "bot = CodeAgent()\ndef ask(text):\n    return bot.run(text)"}, "a.py:ask"),
        (
            {"a.py": "def step(m):\n    return c.messages.create(m)\ndef chat(text):\n    return step(text)"},
            "a.py:chat",
        ),
        ({"a.py": "\ufeffbot = Agent()\r\n", "tests/b.py": "agent = Agent()", "c.py": "agent ("}, "a.py:bot"),
        ({"a.ts": "export async function reply(text) {\n  return generateText({});\n}"}, "a.ts:reply"),
        ({"a.mjs": "export default new ToolLoopAgent({});"}, "a.mjs:default"),
        ({"a.py": "class Desk:\n    def ask(self, m):\n        return c.messages.create(m)"}, "a.py:Desk"),
        ({"a.py": "class Desk:\n    def __init__(self, c):\n        self.a = Agent(c)\ndesk = Desk(1)"}, "a.py:desk"),
        ({"a.py": "settings = AgentConfig()"}, None),
    ],
)
def test_an_agent_is_found_in_its_usual_shapes(tmp_path, files, agent):
    write_files(tmp_path, files)

    assert next(map(str, finding.candidates(sources(tmp_path))), None) == agent


@pytest.mark.parametrize(
    ("code", "backend"),
    [
        ('os.getenv("DATABASE_URL", "sqlite:///./app.db")', {"kind": "sqlite", "env": "DATABASE_URL=sqlite:///{path}"}),
        ('import psycopg\nos.environ["DATABASE_URL"]', {"kind": "postgres", "env": "DATABASE_URL"}),
        (
            'class S(BaseSettings):\n    db_url: str = "postgresql+asyncpg://u:p@h/d"',
            {"kind": "postgres", "env": "DB_URL=postgresql+asyncpg://"},
        ),
        ('sqlite3.connect(Path(__file__).parent / "a.db")', {"kind": "sqlite", "path": "app/a.db"}),
        ('os.environ.get(\n    "NOTES_DIR",\n    "notes",\n)', {"kind": "files", "env": "NOTES_DIR", "from": "notes"}),
    ],
)
def test_a_store_that_an_imported_module_names_becomes_a_backend(tmp_path, code, backend):
    files = {"app/__init__.py": "", "app/agent.py": "from . import store", "app/store.py": code, "notes/a.md": ""}
    write_files(tmp_path, {**files, "unused.py": 'os.environ["OTHER_DB"]'})
    project = sources(tmp_path)

    assert list(Settings(project, project.imported_with("app/agent.py"), ".").backends.values()) == [backend]


@pytest.mark.parametrize(
    ("code", "answers"),
    [
        ('said = interrupt("Pay?")\nif said.strip().lower() in ("y", "yes"): ...', ["y", "no"]),
        ('if interrupt("Pay?") != "yes": ...', ["yes", "no"]),
        (
            'r = interrupt({})\nif r["type"] == "reject": ...\nelif r["type"] == "accept": ...',
            [{"type": "accept"}, {"type": "reject"}],
        ),
        ('r = interrupt({})\nif r.get("approved"): ...', [{"approved": True}, {"approved": False}]),
        ("ok = interrupt({})\nif ok: ...", None),
    ],
)
def test_an_interrupt_is_answered_in_the_words_that_the_code_looks_for(code, answers):
    drafted = {}
    exec(glue.approval_answer(code) or "sandbox = None", drafted)

    sandbox = drafted["sandbox"]
    assert (sandbox and [sandbox.approval_answer("Pay?", approved) for approved in (True, False)]) == answers
