"""Runs install commands: with few variables, perhaps as another user, and never outliving gate.

What they install is kept by the hash of what declared it.
"""

import fcntl
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from gate.model.problems import GateError, Problem
from gate.model.text import shorten

TIMEOUT_S = 1800
SSH_KEY, SSH_HOSTS = "GATE_SSH_KEY", "GATE_SSH_KNOWN_HOSTS"
_TAIL_LINES = 25
_TAIL_BYTES = 64_000
_PASSED_ON = re.compile(
    r"PATH|HOME|LANG|LC_\w+|TMPDIR|XDG_(CACHE|CONFIG|DATA)_HOME|(HTTPS?|ALL|NO)_PROXY"
    r"|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|GIT_SSL_CAINFO|GIT_SSH_COMMAND|SSH_AUTH_SOCK"
    r"|PIP_((EXTRA_)?INDEX_URL|NO_INDEX|FIND_LINKS|CERT|TRUSTED_HOST|DEFAULT_TIMEOUT)"
    r"|UV_((DEFAULT_)?INDEX|(EXTRA_)?INDEX_URL|INDEX_STRATEGY|FIND_LINKS|INSECURE_HOST|NATIVE_TLS|SYSTEM_CERTS"
    r"|OFFLINE|CACHE_DIR|HTTP_TIMEOUT|PYTHON_(DOWNLOADS|INSTALL_DIR|INSTALL_MIRROR))"
    r"|NPM_CONFIG_(REGISTRY|CAFILE|OFFLINE|CACHE)",
    re.IGNORECASE,
)
_PERSONAL_FOLDERS = re.compile(r"XDG_\w+|TMPDIR|UV_CACHE_DIR|NPM_CONFIG_CACHE", re.IGNORECASE)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+(?=@)")
# The watcher reads a pipe that only gate holds open, so the group dies with gate even after SIGKILL.
_WATCHED = 'exec 3<&0 </dev/null; (read _ <&3; kill -9 0) & exec 3<&- "$@"'

_running: set[int] = set()
_stopping = threading.Event()
_OF_DAY, _TODAY = "-of-", time.strftime("%Y-%m-%d")  # one day for both sides, even at midnight
KEPT_DAYS = 30


def stop_installs() -> None:
    """For a process on its way out: ends the installs of every thread, and lets no more begin."""
    _stopping.set()
    for group in list(_running):
        _kill(group)


def _kill(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


class Installer:
    def __init__(self, install_env: Sequence[str], cache: Path, user: tuple[int, int] | None) -> None:
        from uv import find_uv_bin

        self.uv = find_uv_bin()
        self.user, self._cache = user, cache
        self.variables = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
        if user:
            home = cache / f"home-{user[0]}"
            self.make_folder(home)
            self.variables = {k: v for k, v in self.variables.items() if not _PERSONAL_FOLDERS.fullmatch(k)}
            self.variables["HOME"] = str(home)
        # Last, so that commands find uv and some Python on any machine.
        tools = [self.variables.get("PATH", os.defpath), os.path.dirname(self.uv), os.path.dirname(sys.executable)]
        self.variables |= {"PATH": os.pathsep.join(tools), "GIT_TERMINAL_PROMPT": "0", "NO_COLOR": "1"}
        for entry in install_env:
            name, is_set, value = entry.partition("=")
            if is_set or name in os.environ:
                self.variables[name] = value if is_set else os.environ[name]
        if "PIP_INDEX_URL" in self.variables and "UV_DEFAULT_INDEX" not in self.variables:
            self.variables.setdefault("UV_INDEX_URL", self.variables["PIP_INDEX_URL"])
        self._secrets = {name: os.environ[name] for name in (*install_env, SSH_KEY) if os.environ.get(name)}
        self._unset = [name for name in install_env if "=" not in name and name not in self._secrets]

    def make_folder(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        if self.user:
            os.lchown(folder, *self.user)

    def hand_over(self, root: Path) -> None:
        """Builds write beside the source."""
        if self.user:
            os.lchown(root, *self.user)
            for folder, folders, files in os.walk(root):
                for name in folders + files:
                    os.lchown(os.path.join(folder, name), *self.user)

    def run(self, command: str | Sequence[str | Path], folder: Path, variables: Mapping[str, str] = {}) -> None:
        """A string is a shell command."""
        argv = ["/bin/sh", "-c", command] if isinstance(command, str) else [str(part) for part in command]
        with tempfile.TemporaryFile() as output, self._ssh_key() as ssh:
            outcome = self._wait(argv, folder, {**self.variables, **ssh, **variables}, output.fileno())
            if outcome is None:
                return
            output.seek(max(0, output.seek(0, os.SEEK_END) - _TAIL_BYTES))
            lines = self._masked(output.read().decode(errors="replace")).strip().splitlines()[-_TAIL_LINES:]
        shown = command if isinstance(command, str) else shlex.join([Path(argv[0]).name, *argv[1:]])
        tail = "".join(f"\n    {shorten(line, 400)}" for line in lines)
        message = f"the install step `{self._masked(shown)}` {outcome}{tail}"
        cure = "mend the dependencies or set `agent.install`; a private index's secrets go in `agent.install_env`"
        if "publickey" in tail or "Host key verification" in tail:
            cure = f"put a private key that can read this dependency in {SSH_KEY}, and its host's key in {SSH_HOSTS}"
        if self._unset:
            cure = f"`agent.install_env` names {', '.join(self._unset)}, not set here; otherwise {cure}"
        raise GateError(Problem(message, cure))

    def cached(self, key: str, build: Callable[[Path], None], expected: str, *, is_locked: bool = True) -> Path:
        """The folder for `key`, built at most once however many threads or gates ask. It must still hold `expected`.

        What no lock pins is built anew each day, since a deployment would get the newest versions too.
        """
        entry = self._cache / "environments" / (key if is_locked else f"{key}{_OF_DAY}{_TODAY}")
        entry.mkdir(parents=True, exist_ok=True)
        folder, complete = entry / "content", entry / "complete"
        with open(entry / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (complete.exists() and (folder / expected).exists()):
                # Built in place, since a virtual environment cannot be moved.
                complete.unlink(missing_ok=True)
                shutil.rmtree(folder, ignore_errors=True)
                self.make_folder(folder)
                build(folder)
                _drop_unused(entry.parent)
            complete.touch()
        return folder

    @contextmanager
    def _ssh_key(self) -> Iterator[dict[str, str]]:
        """A container cannot reach the runner's ssh-agent. The key is on disk only while a command runs."""
        if SSH_KEY not in self._secrets:
            yield {}
            return
        with tempfile.TemporaryDirectory() as folder:
            for name in (SSH_KEY, SSH_HOSTS):
                # ssh refuses a key with CRLF or without its last line end, as a pasted secret may be.
                Path(folder, name).write_text("\n".join(os.environ.get(name, "").strip().splitlines()) + "\n")
                Path(folder, name).chmod(0o600)
            self.hand_over(Path(folder))
            checking = "yes" if os.environ.get(SSH_HOSTS) else "accept-new"
            options = [f"-oUserKnownHostsFile={folder}/{SSH_HOSTS}", f"-oStrictHostKeyChecking={checking}"]
            yield {"GIT_SSH_COMMAND": shlex.join(["ssh", "-i", f"{folder}/{SSH_KEY}", "-oBatchMode=yes", *options])}

    def _wait(self, argv: list[str], folder: Path, variables: dict[str, str], output: int) -> str | None:
        """What went wrong, if anything."""
        with subprocess.Popen(
            ["/bin/sh", "-c", _WATCHED, "sh", *argv],
            cwd=folder,
            env=variables,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
            user=self.user[0] if self.user else None,
            group=self.user[1] if self.user else None,
            extra_groups=[] if self.user and os.geteuid() == 0 else None,
        ) as process:
            _running.add(process.pid)
            try:
                code = None if _stopping.is_set() else process.wait(TIMEOUT_S)
            except subprocess.TimeoutExpired:
                return f"was stopped after {TIMEOUT_S // 60} minutes"
            finally:
                _running.discard(process.pid)
                _kill(process.pid)
        return "was interrupted" if _stopping.is_set() else f"exited with {code}" if code else None

    def _masked(self, text: str) -> str:
        for name, value in sorted(self._secrets.items(), key=lambda secret: -len(secret[1])):
            text = text.replace(value, f"[{name}]")
        return _URL_CREDENTIALS.sub("[credentials]", text)


def _drop_unused(environments: Path) -> None:
    """The lock files stay: another gate may be waiting on one."""
    for complete in environments.glob("*/complete"):
        oldest = time.time() - (2 if _OF_DAY in complete.parent.name else KEPT_DAYS) * 86_400
        with suppress(OSError), open(complete.with_name("lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if complete.stat().st_mtime < oldest:
                complete.unlink()
                shutil.rmtree(complete.with_name("content"))
