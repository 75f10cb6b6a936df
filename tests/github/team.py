"""A small repository with a gate, and the things that its people do on GitHub."""

import re
from functools import cache

from gate.github.workflows import workflow_files
from tests.github.fake_github import REPOSITORY
from tests.github.runner import Runner
from tests.run import tickets

AGENT = """\
def run(request, trial):
    ticket = request.split()[-1]
    if request.startswith("Close"):
        trial.tools.close_ticket(id=ticket)
    return trial.tools.get_ticket(id=ticket)["status"]
"""
WRONG_TICKET = AGENT.replace("close_ticket(id=ticket)", "close_ticket(id='T2')")
NEVER_CLOSES = AGENT.replace("trial.tools.close_ticket(id=ticket)", "pass")

MUST_BE_CLOSED = """
@sandbox.expectation("mustBeClosed")
def must_be_closed(ticket: str) -> dict:
    return {"state": {f"/tickets/{ticket}/status": "closed"}}
"""
SANDBOX = tickets.SANDBOX + MUST_BE_CLOSED
LOOK = {"id": "look", "input": "Look at T2", "expected": {"answer": {"contains": "open"}}}
CLOSE = {
    "id": "close",
    "input": "Close T1",
    "expected": {"mustBeClosed": "T1", "allowed_write_tools": ["close_ticket"]},
}
CONFIG = {
    "agent": {"python": "agent:run", "install": "none"},
    "dataset": "cases.jsonl",
    "sandbox": "sandbox.py",
    "paths": ["agent.py"],
}
FILES = {
    "gate.yaml": CONFIG,
    "agent.py": AGENT,
    "sandbox.py": SANDBOX,
    "cases.jsonl": [LOOK, CLOSE],
    "fixtures/default.json": tickets.FIXTURE,
}

workflows = cache(workflow_files)


class Team:
    def __init__(self, repo, github, scratch):
        self.repo, self.github = repo, github
        self.source = REPOSITORY
        self.head = self.run_id = None
        self.runner = Runner(github, {}, scratch)
        self.use_workflows()

    def use_workflows(self, config="gate.yaml", extras=("baseline",), **options):
        self.runner.workflows = workflows(config, "main", action="example/gate@v1", extras=extras, **options)

    def init(self, *options):
        """Has `gate init` write the workflows that suit the suite, and uses those."""
        done = self.repo.gate("init", "--workflows-only", "--action=example/gate@v1", *options)
        assert done.returncode == 0, done.stderr
        files = (self.repo.path / ".github/workflows").iterdir()
        self.runner.workflows = {f".github/workflows/{file.name}": file.read_text() for file in files}
        return done

    def start(self, files=FILES):
        self.base = self.repo.commit(files)
        self.repo.branch("change")
        return self

    def push(self, files=None):
        self.head = self.repo.commit(files)
        self.github.set_pull(1, self.head, source=self.source)
        return self.head

    def trial_merge(self, message="Merge"):
        return self.repo.git("commit-tree", "-p", "main", "-p", self.head, "-m", message, f"{self.head}^{{tree}}")

    def event(self, **fields):
        return {"repository": {"full_name": REPOSITORY, "default_branch": "main"}, **fields}

    def pull_request_event(self):
        return self.event(pull_request=self.github.pulls[1])

    def check(self, again=False):
        """Runs the pull request's workflow, or presses re-run."""
        if not again:
            self.merge, self.run_id = self.trial_merge(), self.github.add_run("gate.yml", self.head)
        return self.runner.run("gate.yml", "pull_request", self.pull_request_event(), self.merge, self.run_id)

    def comment(self, login, text):
        event = self.event(
            issue={"number": 1, "pull_request": {"url": ""}}, comment=self.github.add_comment(login, text)
        )
        return self.runner.run("gate.yml", "issue_comment", event, self.base, 1)

    def review(self, review):
        event = self.event(pull_request=self.github.pulls[1], review=review)
        return self.runner.run("gate.yml", "pull_request_review", event, self.merge, 1)

    def comment_on_code(self, login, text):
        event = self.event(pull_request=self.github.pulls[1], comment=self.github.add_code_comment(login, text))
        return self.runner.run("gate.yml", "pull_request_review_comment", event, self.merge, 1)

    def start_by_hand(self, workflow, **inputs):
        """Gives the run's id, and its jobs."""
        commit = self.repo.git("rev-parse", "HEAD")
        run_id = self.github.add_run(workflow, commit, "workflow_dispatch")
        jobs = self.runner.run(workflow, "workflow_dispatch", self.event(inputs=inputs), commit, run_id)
        self.github.runs[0]["conclusion"] = "failure" if "failure" in self.runner.results.values() else "success"
        return run_id, jobs

    def workflow_finished(self):
        source = {"full_name": self.source, "owner": {"login": self.source.split("/")[0]}}
        run = {"id": self.run_id, "event": "pull_request", "head_sha": self.head, "head_branch": "change"}
        run |= {"head_repository": source, "pull_requests": []}
        return self.runner.run("gate-forks.yml", "workflow_run", self.event(workflow_run=run), self.base, 1)

    def queue(self):
        """Gives the merge queue's commit, once its workflow has run."""
        commit = self.trial_merge("Queue")
        group = {
            "base_sha": self.base,
            "head_sha": commit,
            "head_ref": f"refs/heads/gh-readonly-queue/main/pr-1-{self.base}",
        }
        self.runner.run("gate.yml", "merge_group", self.event(merge_group=group), commit, 2)
        return commit

    @property
    def status(self):
        return self.github.status(self.head)

    @property
    def the_comment(self):
        (only,) = self.github.own_comments()
        return only

    def waiver_lines(self, reason):
        """Copied from the gate's comment, as an approver would."""
        return "\n".join(re.findall(r"^/gate waive .*", self.the_comment, re.MULTILINE)).replace("<reason>", reason)
