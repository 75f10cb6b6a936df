"""Every call that gate makes to GitHub. What comes back is plain data."""

from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from urllib.parse import quote

from github import Auth, Github, GithubException
from github.Artifact import Artifact as ListedArtifact
from github.CommitStatus import CommitStatus
from github.GithubObject import NotSet
from github.PaginatedList import PaginatedList
from github.PullRequest import PullRequest

from gate.github.job import Job, required, token_from_environment
from gate.github.retry import retried
from gate.model.text import shorten

ACTIONS_BOT = "github-actions[bot]"
MOST_BODY_BYTES = 65_536  # GitHub counts characters; bytes are the safe side of that
MOST_LISTED_FILES = 3000
_CUT = "\n\n(The rest does not fit in an issue.)"


@dataclass(frozen=True)
class Pull:
    number: int
    author: str
    head: str
    base_branch: str
    is_open: bool
    from_fork: bool


@dataclass(frozen=True)
class Comment:
    author: str
    by_bot: bool
    body: str
    created_at: datetime
    edited: bool
    url: str


class Status(NamedTuple):
    state: str
    description: str
    url: str | None = None


class WorkflowRun(NamedTuple):
    id: int
    started_at: datetime  # its latest attempt
    succeeded: bool


class Artifact(NamedTuple):
    id: int
    created_at: datetime


class GitHubClient:
    def __init__(self, job: Job, token: str, author: str | None = None) -> None:
        self._github = Github(
            auth=Auth.Token(token),
            base_url=job.api_url.rstrip("/"),
            lazy=True,
            retry=None,
            per_page=100,
            # A publication writes a dozen times at most, far below the limit of 80 a minute.
            seconds_between_requests=None,
            seconds_between_writes=None,
        )
        self._repository_name = job.repository or required("GITHUB_REPOSITORY")
        self._repository = self._github.get_repo(self._repository_name)
        self._author = author

    @retried("read the pull request", "pull-requests: write")
    def pull(self, number: int) -> Pull:
        return self._pull(number, self._repository.get_pull(number))

    @retried("find the pull request", "pull-requests: write")
    def open_pulls(self, owner: str, branch: str) -> list[Pull]:
        pulls = self._repository.get_pulls(state="open", head=f"{owner}:{branch}")
        return [self._pull(pull.number, pull) for pull in pulls]

    @retried("list the pull request's files", "pull-requests: write")
    def changed_files(self, number: int) -> dict[str, str | None]:
        """Each path, to the one that it was moved from."""
        return {file.filename: file.previous_filename for file in self._repository.get_pull(number).get_files()}

    @retried("read the comments", "pull-requests: write")
    def comments(self, number: int) -> list[Comment]:
        return [
            Comment(
                author=comment.user.login,
                by_bot=comment.user.type == "Bot",
                body=comment.body or "",
                created_at=comment.created_at,
                edited=comment.updated_at != comment.created_at,
                url=comment.html_url,
            )
            for comment in self._repository.get_issue(number).get_comments()
            if comment.user
        ]

    @retried("write the comment", "pull-requests: write")
    def put_comment(self, number: int, head: str, marker: str, body: str) -> str | None:
        """The comment's address; None, with nothing written, if the pull request has moved on from `head`."""
        issue = self._repository.get_issue(number)
        ours = [
            comment
            for comment in issue.get_comments()
            if (comment.body or "").startswith(marker) and comment.user and self._is_us(comment.user.login)
        ]
        if self._repository.get_pull(number).head.sha != head:
            return None
        if not ours:
            return issue.create_comment(body).html_url
        if ours[0].body != body:
            ours[0].edit(body)
        for twin in ours[1:]:  # two jobs can each have found none
            with _if_present():
                twin.delete()
        return ours[0].html_url

    @retried("write the issue", "issues: write")
    def put_issue(self, marker: str, title: str, body: str) -> str:
        for issue in self._repository.get_issues(state="open"):
            if (issue.body or "").startswith(marker) and issue.user and self._is_us(issue.user.login):
                if (issue.title, issue.body) != (title, body):
                    issue.edit(title=title, body=body)
                return issue.html_url
        return self._repository.create_issue(title, body).html_url

    @retried("read the commit's statuses", "statuses: write")
    def statuses(self, commit: str, context: str) -> list[Status]:
        """The newest first."""
        return self._statuses(commit, context)

    @retried("set the status", "statuses: write")
    def put_status(self, commit: str, context: str, status: Status) -> None:
        if self._statuses(commit, context)[:1] != [status]:
            self._repository.get_commit(commit).create_status(
                status.state, status.url or NotSet, status.description, context
            )

    @retried("read a reviewer's permission", "contents: read")
    def may_write(self, login: str) -> bool:
        with _if_present():
            return self._repository.get_collaborator_permission(login) in ("admin", "write")
        return False

    @retried("read a commit", "contents: read")
    def full_commit_id(self, prefix: str) -> str | None:
        """None if no commit, or more than one, starts with it."""
        with _if_present():
            found: str = self._repository.get_commit(prefix).raw_data["sha"]
            return found if found.startswith(prefix) else None  # a branch can be named like a prefix
        return None

    @retried("read a commit", "contents: read")
    def parents(self, commit: str) -> list[str]:
        with _if_present():
            return [parent.sha for parent in self._repository.get_git_commit(commit).parents]
        return []

    @retried("list a commit's files", "contents: read")
    def tree(self, commit: str) -> dict[str, str] | None:
        """Each file's mode and content hash; None if GitHub will not list them all."""
        with _if_present():
            listing = self._repository.get_git_tree(commit, recursive=True).raw_data
            if not listing["truncated"]:
                return {file["path"]: file["mode"] + file["sha"] for file in listing["tree"] if file["type"] != "tree"}
        return None

    @retried("read the base's files", "contents: read")
    def contents(self, path: str, ref: str) -> bytes | list[str] | None:
        """A file's bytes, the paths in a folder, or None."""
        with _if_present():
            found = self._repository.get_contents(path, ref)
            if isinstance(found, list):
                return [entry.path for entry in found]
            if found.encoding == "none":  # a file over 1 MB comes without its content
                return b64decode(self._repository.get_git_blob(found.sha).content)
            return found.decoded_content if found.type == "file" else None
        return None

    @retried("find the workflow's run", "actions: read")
    def latest_run(self, workflow: str, head: str) -> WorkflowRun | None:
        with _if_present():
            for run in self._repository.get_workflow(workflow).get_runs(event="pull_request", head_sha=head):
                return WorkflowRun(run.id, run.run_started_at, run.conclusion == "success")
        return None

    @retried("find the stored run", "actions: read")
    def artifact(self, run_id: int, name: str) -> Artifact | None:
        address = f"/repos/{self._repository_name}/actions/runs/{run_id}/artifacts"
        artifacts = PaginatedList(
            ListedArtifact, self._github.requester, address, {"name": name}, list_item="artifacts"
        )
        found = [Artifact(each.id, each.created_at) for each in artifacts if each.name == name and not each.expired]
        return max(found, default=None)

    @retried("fetch the stored run", "actions: read")
    def download_url(self, artifact: Artifact) -> str:
        """It needs no token, and works for a minute."""
        address = f"/repos/{self._repository_name}/actions/artifacts/{artifact.id}/zip"
        headers, _ = self._github.requester.requestJsonAndCheck("GET", address)
        return str(headers["location"])

    def _pull(self, number: int, pull: PullRequest) -> Pull:
        source = pull.head.repo.full_name if pull.head.repo else ""  # a deleted fork has none
        from_fork = source.lower() != self._repository_name.lower()
        return Pull(number, pull.user.login, pull.head.sha, pull.base.ref, pull.state == "open", from_fork)

    def _statuses(self, commit: str, context: str) -> list[Status]:
        # PyGithub's own method asks a legacy route, which GitHub's description no longer lists.
        address = f"/repos/{self._repository_name}/commits/{commit}/statuses"
        return [
            Status(status.state, status.description or "", status.target_url)
            for status in PaginatedList(CommitStatus, self._github.requester, address)
            if status.context.lower() == context.lower()
        ]

    def _is_us(self, login: str) -> bool:
        if self._author is None and login != ACTIONS_BOT:
            try:
                self._author = self._github.get_user().login
            except GithubException as error:
                if error.status not in (403, 404):
                    raise
                self._author = ACTIONS_BOT  # only a person's token may ask whose it is
        return login.lower() in (ACTIONS_BOT, (self._author or "").lower())


def upsert_issue(title: str, body: str, marker: str) -> str:
    """Updates our open issue with this marker, or opens one, and gives its address. `body` is Markdown."""
    client = GitHubClient(Job.from_environment(), token_from_environment())
    hidden = f"<!-- gate-issue:{quote(marker)} -->\n"
    text = (hidden + body).encode(errors="replace")
    if len(text) > MOST_BODY_BYTES:
        text = text[: MOST_BODY_BYTES - len(_CUT)] + _CUT.encode()
    return client.put_issue(hidden, shorten(title, 256), text.decode(errors="ignore"))


@contextmanager
def _if_present() -> Iterator[None]:
    try:
        yield
    except GithubException as error:
        if error.status not in (404, 422):
            raise
