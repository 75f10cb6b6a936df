"""Keeps the runner's credentials and the gate's own record away from the repository's code."""

import os
from collections.abc import Iterable
from pathlib import Path

from gate.checkout.git import Git
from gate.github.job import Job
from gate.model.problems import GateError, Problem

# The image sets this, as UID:GID.
USER_VARIABLE = "GATE_AGENT_USER"

_EVENTS_WITH_SECRETS = ("pull_request_target", "workflow_run", "issue_comment")
_RUNNER_PLACES = ("GITHUB_WORKSPACE", "GITHUB_EVENT_PATH", "GITHUB_OUTPUT", "GITHUB_ENV", "RUNNER_TEMP", "HOME")


def refuse_privileged_event(job: Job) -> None:
    if job.event_name in _EVENTS_WITH_SECRETS:
        message = f"gate runs no code under `{job.event_name}`: a fork can start it, and it carries your secrets"
        raise GateError(Problem(message, "Evaluate under `pull_request`, as the workflows from `gate init` do."))


def forget_tokens() -> None:
    """`agent.env` comes from the pull request, and could name any of these."""
    for name in list(os.environ):
        if name in ("GITHUB_TOKEN", "GH_TOKEN") or name.startswith(("ACTIONS_", "INPUT_")):
            del os.environ[name]


def refuse_planted(folders: Iterable[Path], git: Git) -> None:
    """A pull request could commit made-up trials, or a link, where the gate keeps its own."""
    for folder in folders:
        path = Path(os.path.abspath(folder))
        if not path.is_relative_to(git.root):
            continue
        inside = path.relative_to(git.root)
        linked = any((git.root / part).is_symlink() for part in (inside, *inside.parents))
        if linked or git.records("ls-files", "-z", "--", inside.as_posix()):
            message = "the repository has files or a link here, where the gate keeps its own record"
            raise GateError(Problem(message, "Remove them with `git rm -r`, or use another folder.", str(folder)))


def agent_user(records: Iterable[Path]) -> tuple[int, int] | None:
    """Who runs the repository's code: None outside the image. Refuses if that user could reach the runner's files."""
    if not (named := os.environ.get(USER_VARIABLE)):
        return None
    if os.geteuid() != 0:
        message = "the container must start as root, to run the repository's code as another user"
        raise GateError(Problem(message, "Remove `--user` from its options."))
    places = [*records, *(Path(os.environ[name]) for name in _RUNNER_PLACES if os.environ.get(name))]
    uid, _, gid = named.partition(":")
    for place in places:
        if not _closed(place.resolve(), int(uid)):
            cure = "Keep it under /github, which only root can enter: in the workspace, or in ${{ runner.temp }}."
            raise GateError(Problem("the repository's code could reach this", cure, str(place)))
    return int(uid), int(gid)


def _closed(place: Path, uid: int) -> bool:
    folders = (folder.stat() for folder in (place, *place.parents) if folder.is_dir())
    return any(folder.st_uid != uid and not folder.st_mode & 0o077 for folder in folders)


def hand_back(folder: Path, owner: Path) -> None:
    """What root wrote goes to the runner's user, who has to upload it and clean it up."""
    if os.geteuid() == 0 and folder.is_dir() and not folder.is_symlink():
        runner = owner.stat()
        for path in (folder, *folder.rglob("*")):
            os.lchown(path, runner.st_uid, runner.st_gid)
