"""Finds the baseline that suits the event, in the runner's checkout."""

from pathlib import Path

from gate.checkout.git import Git
from gate.checkout.project import repository_root
from gate.github.job import Job
from gate.model.problems import GateError, Problem


def checkout() -> Git:
    root = repository_root(Path.cwd())
    if root is None:
        raise GateError(Problem("the workspace holds no git checkout", "Add an actions/checkout step before this one."))
    return Git(root)


def baseline_for(job: Job, git: Git) -> str | None:
    """What `gate run` takes as --baseline. None leaves it to its default, the merge base with the default branch."""
    if job.event_name == "pull_request":
        return _pull_request_base(job, git)
    if job.event_name == "merge_group":
        return _present(job.need("merge_group.base_sha"), git, depth=0)
    if job.event_name == "push" and not (job.get("ref") or "").startswith("refs/tags/"):
        return _before_push(job, git)
    return _last_release(git)


def _pull_request_base(job: Job, git: Git) -> str:
    # The commit's own text names its parents even where the clone lacks them.
    header = (git.line("cat-file", "commit", "HEAD") or "").partition("\n\n")[0]
    parents = [line.removeprefix("parent ") for line in header.splitlines() if line.startswith("parent ")]
    if parents[1:] == [job.need("pull_request.head.sha")]:
        return _present(parents[0], git, depth=2)
    # The workflow checked out the pull request's head, not GitHub's trial merge.
    base = _present(job.need("pull_request.base.sha"), git, depth=0)
    return _present(git.line("merge-base", "HEAD", base) or "where this branch began", git, depth=0)


def _before_push(job: Job, git: Git) -> str | None:
    branch = job.get("repository.default_branch")
    if branch and job.get("ref") != f"refs/heads/{branch}":
        # Against the push before, a second push would inherit whatever the first one broke.
        return git.line("merge-base", "HEAD", f"refs/remotes/origin/{branch}")
    before = job.get("before") or ""
    return _present(before, git, depth=0) if before.strip("0") else "none"


def _last_release(git: Git) -> str:
    if _is_shallow(git):
        raise _too_shallow("the last release's tag", depth=0)
    # The release workflow keeps its approved run under such a tag, which stays on the first commit that it approved.
    return git.line("describe", "--tags", "--abbrev=0", "--exclude=gate*-approved", "HEAD^") or "none"


def _present(commit: str, git: Git, depth: int) -> str:
    if git.ask("cat-file", "-e", "--end-of-options", f"{commit}^{{commit}}") is not None:
        return commit
    if _is_shallow(git):
        raise _too_shallow(commit, depth)
    message = f"the baseline, {commit}, is not in this checkout; a force push may have dropped it"
    raise GateError(Problem(message, "Name one with the `baseline` input."))


def _is_shallow(git: Git) -> bool:
    return git.line("rev-parse", "--is-shallow-repository") == "true"


def _too_shallow(what: str, depth: int) -> GateError:
    message = f"the checkout is too shallow to hold the baseline, {what}"
    return GateError(Problem(message, f"Give the actions/checkout step `fetch-depth: {depth}`."))
