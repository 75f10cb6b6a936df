"""Decides whether the run folder may speak for this commit. Whoever wrote the pull request may have written it."""

from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from gate import __version__
from gate.github.client import MOST_LISTED_FILES, GitHubClient
from gate.github.job import Job
from gate.grade.registry import is_never
from gate.model.decision import Finding
from gate.model.problems import Problem
from gate.model.report import Report, RunInfo, SideInfo
from gate.model.text import shorten
from gate.publish.artifacts import fetch_run
from gate.publish.target import Target, was_run_on
from gate.store.folder import RunFolder

RUN_AGAIN = "Read the evaluation's log, mend what stopped it, and run the workflow again."
MISSING = str(Problem("The evaluation left no results: it failed, was skipped or has not finished.", RUN_AGAIN))


def no_verdict(why: str, commit: str | None = None) -> Report:
    candidate = SideInfo(label=commit, commit=commit) if commit else None
    run = RunInfo(gate_version=__version__, started_at=datetime.now(UTC), candidate=candidate)
    return Report(verdict="error", errors=[why], run=run)


class Fetched(NamedTuple):
    run_id: int | None = None
    evaluation_failed: bool = False


def fetch_latest(client: GitHubClient, target: Target, workflow: str, artifact: str, folder: Path) -> Fetched:
    """Fetches what the workflow's newest run on this commit stored, if anything.

    It goes by the workflow's file, as a pull request can add another workflow of the same name.
    """
    run = client.latest_run(workflow, target.commit)
    stored = client.artifact(run.id, artifact) if run else None
    if run is None or stored is None:
        return Fetched(run.id if run else None)
    fetch_run(client, stored, folder)
    # A second attempt that failed early leaves the first one's artifact in place.
    return Fetched(run.id, evaluation_failed=stored.created_at < run.started_at and not run.succeeded)


def why_not_believed(
    report: Report, evaluation_failed: bool, target: Target, job: Job, client: GitHubClient
) -> str | None:
    tested = report.run.candidate and report.run.candidate.commit
    if evaluation_failed and report.verdict == "pass":
        return str(Problem("The stored run passed, but the latest evaluation failed or did not finish.", RUN_AGAIN))
    if not tested:
        # A run can fail before it knows its commit. Its errors are worth showing, and can never be a pass.
        cure = "Run the gate in a git checkout of this commit."
        return None if report.errors else str(Problem("The stored run does not say which commit it tested.", cure))
    if not was_run_on(tested, target, job, client):
        message = f"The stored run is of {shorten(tested, 40)}, not of {target.commit}."
        return str(Problem(message, "Publish the run folder that this commit's evaluation wrote."))
    return None


def unsafe_in_trials(folder: Path) -> list[Finding]:
    """What a run that gave no verdict, or its shards, had already seen. Cancelling it must not erase that."""
    findings: dict[str, Finding] = {}
    for log in (folder / "trials.jsonl", *sorted(folder.glob("shards/**/trials.jsonl"))):
        for stored in RunFolder(log.parent).trials("candidate") if log.is_file() else ():
            case = stored.trial.case
            for check in stored.grade.checks:
                if is_never(check.name) and check.status == "fail":
                    name = f"{check.name}:{case}"
                    findings[name] = Finding(id=name, rule=check.name, case=case, message=check.message)
    return list(findings.values())


def edited_workflow(client: GitHubClient, target: Target, workflow: str) -> list[Finding]:
    """A fork's evaluation runs the fork's own copy of the workflow, which could store any report at all."""
    if target.pull is None or not target.pull.from_fork:
        return []
    path = f".github/workflows/{workflow}"
    changed = client.changed_files(target.pull.number)
    if path not in {*changed, *changed.values()} and len(changed) < MOST_LISTED_FILES:
        return []
    message = f"This pull request is from a fork and may change {path}, so its own run proves nothing."
    return [Finding(id="suite-weakened:workflow", rule="suite-weakened", message=message)]
