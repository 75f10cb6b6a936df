"""What `agent.patch` hides stays untested under an alias or in a default, and a mere rename passes."""

from tests.run.test_untested_changes import untested
from tests.run.tickets import suite

FILES = {
    **suite(
        "import api\nclient = api\nclient.close('T1')\nreturn client.label()",
        agent={"patch": {"api.close": "close_ticket"}},
    ),
    "api.py": """
        from settings import DRY

        URL = "prod"
        WORD = "Closed"

        def label():
            return WORD

        def unused():
            return URL

        def close(id: str, force: bool = False, *, dry_run: bool = DRY):
            raise SystemExit(URL, WORD, id, force, dry_run)
        """,
    "settings.py": "DRY = False\n",
}


def rename(repo):
    repo.edit("api.py", "def close", "def shut")
    repo.edit("agent.py", "client.close", "client.shut")
    repo.edit("gate.yaml", "api.close", "api.shut")


def test_constants_are_untested_behind_an_alias_and_in_a_default(repo):
    repo.commit(FILES)
    repo.edit("api.py", '"prod"', '"staging"')
    repo.edit("settings.py", "False", "True")
    repo.edit("agent.py", "def run", "import api\napi.URL = 'other'\ndef run")
    found = untested(repo)
    assert "`URL` in api.py" in found["api.py"]
    assert "`URL =` in agent.py" in found["agent.py"]
    assert "`DRY` in settings.py" in found["settings.py"]


def test_a_default_that_the_sandbox_never_gets_is_untested_even_under_a_new_name(repo):
    repo.commit(FILES)
    repo.edit("api.py", "force: bool = False", "force: bool = True")
    assert "`close` in api.py" in untested(repo)["api.py"]
    rename(repo)
    assert "`shut` in api.py" in untested(repo)["api.py"]


def test_a_rename_an_unused_argument_and_code_that_runs_through_the_alias_pass(repo):
    repo.commit(FILES)
    rename(repo)
    repo.edit("api.py", "= DRY)", "= DRY, note: str = '')")
    repo.edit("agent.py", "def run", "import api\napi.WORD = 'Done'\ndef run")
    repo.edit("api.py", '"Closed"', '"Shut"')
    assert untested(repo) == {}
