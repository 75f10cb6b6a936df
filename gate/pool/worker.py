"""The controller's end of a worker process."""

import contextlib
import itertools
import json
import os
import re
import signal
import socket
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic_core import to_json

import gate.worker
from gate.gateway.client import Client
from gate.gateway.gateway import Gateway
from gate.gateway.mounts import Mounts
from gate.model.access import line_for
from gate.model.config import AgentConfig
from gate.model.problems import GateError, Problem
from gate.model.routes import NO_TRIAL
from gate.model.tools import Manifest, Tool
from gate.pool.copies import copy_files, list_files, remove_copy
from gate.pool.walls import Enclosure, Walls
from gate.worker.wire import frame, read_message

if TYPE_CHECKING:
    from gate.pool.backends import Backends, Start, Stores

LOAD_TIMEOUT_S = 300
_STARTS = itertools.count(1)
_SLOT_HOME = "trial-"
COPY = "-copy-"  # follows the export's name in that of a copy

# What any program needs to run. None of these holds a secret of the team's.
_HARMLESS = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "LD_LIBRARY_PATH")


class BrokenRevision(GateError):
    """The side's own code raises on import. Unlike a fault of the harness, that is so on every run."""


class RefusedImport(BrokenRevision):
    """It raised after the walls had refused it something."""


@dataclass
class WorkerPlan:
    """Where and how one side's code runs."""

    label: str  # such as "the candidate"
    python: Path
    checkout: Path
    export: Path
    root: Path
    scratch: Path
    agent: AgentConfig | None  # None loads the sandbox alone
    sandbox: Path | None
    gateway: Gateway
    mounts: Mounts
    import_paths: Sequence[Path] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    user: tuple[int, int] | None = None
    copy_of: Path | None = None  # the first export, where its installed packages stay
    backends: "Backends | None" = None
    has_real_tools: bool = False
    shares_replies: bool = False
    probes: Path | None = None  # the folder in which changed code notes that it ran

    def moved(self, export: Path) -> "WorkerPlan":
        """The same plan for a copy of the export."""

        def move(path: Path) -> Path:
            return export / path.relative_to(self.export) if path.is_relative_to(self.export) else path

        old = re.compile(f"{re.escape(str(self.export))}(?=[/:]|$)")
        return replace(
            self,
            export=export,
            root=move(self.root),
            sandbox=self.sandbox and move(self.sandbox),
            import_paths=list(map(move, self.import_paths)),
            variables={name: old.sub(lambda _: str(export), text) for name, text in self.variables.items()},
            copy_of=self.export,
        )


@dataclass
class Room:
    """What a slot has to itself, where the side has backends."""

    stores: "Stores"
    blank: "Start"  # with no fixture
    plan: WorkerPlan
    copy: Path | None  # of the side's files


def migrate(plan: WorkerPlan, started: Callable[["Worker"], None]) -> None:
    """Runs each backend's `migrate`, in a worker that imports nothing."""
    assert plan.backends
    commands = {name: command for name, each in plan.backends.of.items() if (command := each.site.config.migrate)}
    if not commands:
        return
    worker = Worker(replace(plan, agent=None, sandbox=None))
    started(worker)
    for name, command in commands.items():
        if output := worker.ask("migrate", command):
            message = f"{plan.label}: `{command}`, which migrates {name}, failed:\n{output}"
            if refused := [line_for(address) for address in worker.client.attempts_so_far()]:
                message += f"\nThe walls kept it from {', '.join(refused)}."
            cure = "mend the migration, and have it take its address from the backend's `env` or `path`"
            raise BrokenRevision(Problem(message.replace(f"{plan.export}/", ""), cure))
    worker.keep_stores(as_blank=True)
    worker.stop()


def trial_variables(entries: Sequence[str]) -> dict[str, str]:
    """`agent.env`: NAME passes a variable on where it is set, and NAME=value sets one."""
    variables = {}
    for entry in entries:
        name, is_set, value = entry.partition("=")
        if is_set or name in os.environ:
            variables[name] = value if is_set else os.environ[name]
    return variables


class Worker:
    """Starts importing at once. Its methods block, apart from `open_slot`."""

    def __init__(self, plan: WorkerPlan, round: int = 0, first: "Worker | None" = None) -> None:
        self.plan, self._first = plan, first or self
        # Who imports the agent, if not the worker itself.
        self.afresh: Literal["slot", "trial"] | None = first.afresh if first else None
        self._libraries: Any = None
        self._stores = plan.backends.open(plan.root) if plan.backends and not first else None
        self._round = round
        # Both sides' sets have the same order in a round, and another in the next.
        self._hash_seed = {} if "PYTHONHASHSEED" in plan.variables else {"PYTHONHASHSEED": str(round + 1)}
        self._tools: Mapping[str, Tool] = {}
        self._fixtures: Sequence[Path] = ()
        self._restarting, self._asking = threading.Lock(), threading.Lock()
        self._files = [] if round else list(list_files(plan.export))  # before the agent adds any
        self._start()
        self.started_ns = self._folder.stat().st_ctime_ns  # by the clock that files have

    def another(self, round: int, copy: Path | None = None) -> "Worker":
        """`copy` is a new folder, for files of its own."""
        if copy:
            copy_files(self._files, self.plan.export, copy, self.plan.user)
        return Worker(self.plan.moved(copy) if copy else self.plan, round, self)

    def remove_copy(self, copy: Path) -> None:
        remove_copy(self._first._files, self._first.plan.export, copy)

    def load_like(self, other: "Worker") -> None:
        self._tools, self._fixtures = other._tools, other._fixtures
        if self.afresh and self._first._libraries and not self.ask("import_libraries", self._first._libraries):
            self._first._libraries = None
            self._restart()
            return
        self.ask("declare", self._tools)
        self.ask("prepare", self._fixtures)

    def manifest(self, tools: Mapping[str, Tool]) -> Manifest:
        self._tools = dict(tools)
        found = self.ask("declare", self._tools)
        self._libraries = found.pop("libraries")
        is_bound = found.pop("keeps_address") or (self.plan.backends and self.plan.backends.has_fixed_path)
        manifest = Manifest.model_validate(found)
        is_imported = self.plan.agent and self.plan.agent.python  # another program starts anew in each trial
        self.afresh = "trial" if not manifest.forkable else "slot" if is_bound and is_imported else None
        return manifest

    def keep_stores(self, *, as_blank: bool = False) -> None:
        """As the import, or else the migration, has left them. An address that was kept from it then leads nowhere."""
        assert self.plan.backends and self._stores
        for name, store in self._stores.of.items():
            backend = self.plan.backends.of[name]
            (backend.keep_as_blank if as_blank else backend.keep_as_prepared)(store)
            if as_blank or not backend.site.config.path:  # slots copy the files beside the code from here
                store.close()

    def furnish(self) -> Room | None:
        """For a new slot."""
        plan, backends, copy = self.plan, self.plan.backends, None
        if not backends:
            return None
        if backends.has_fixed_path:
            first, copy = self._first.plan, self._copies / os.urandom(4).hex()
            self._copies.mkdir(exist_ok=True)
            copy_files(self._first._files, first.export, copy, plan.user)
            plan = first.moved(copy)
        return Room(backends.open(plan.root), backends.start_of(None), plan, copy)

    def vacate(self, room: Room) -> None:
        """Does not block."""

        def clear() -> None:
            room.stores.close()
            if room.copy:
                self.remove_copy(room.copy)

        assert self.plan.backends
        self.plan.backends.chores.submit(clear)

    @property
    def _copies(self) -> Path:
        return Path(f"{self._first.plan.export}{COPY}slots")

    def expand(self, uses: Sequence[tuple[str, Any]]) -> list[dict[str, Any]]:
        return self.ask("expand", uses) if uses else []

    def prepare(self, fixtures: Sequence[Path]) -> None:
        self._fixtures = fixtures
        if self.afresh:
            self._restart()
        else:
            self.ask("prepare", fixtures)

    @property
    def client(self) -> Client:
        """For what the import does, and the programs that it started."""
        return self._walls.of_import.client

    @property
    def walls(self) -> str:
        """Which stand: "kernel", "audit hooks" or "none". It is known once the worker has answered a question."""
        return self._walls.kind

    def enclose(self) -> Enclosure:
        """For a new slot."""
        return self._walls.enclose()

    def open_slot(self, number: int, fds: Sequence[int], shared: bool, room: Room | None) -> bool:
        """False where the worker has died."""
        request = {"number": number, "home": self._folder / f"{_SLOT_HOME}{number}", "shared": shared, "room": None}
        if room:
            moved = {name: text for name, text in room.plan.variables.items() if text != self.plan.variables[name]}
            places = {key: getattr(room.plan, key) for key in ("export", "root", "sandbox", "import_paths", "copy_of")}
            request["room"] = {**places, "variables": moved | room.stores.variables, "stores": room.stores.files}
        try:
            return not self._restarting.locked() and bool(
                socket.send_fds(self._requests, [frame(to_json(request))], fds)
            )
        except OSError:
            return False

    def revive(self) -> None:
        with self._restarting:
            if self._walls.have_fallen or self._has_hung_up():
                self._restart()

    def stop(self) -> None:
        """Tells the worker to end, which also ends any question that another thread is waiting on."""
        with contextlib.suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Returns once the worker and all that it started are gone."""
        self.stop()
        killer = threading.Timer(2, self._kill)  # it may be stuck in an import that no signal handler interrupts
        killer.start()
        self._process.wait()
        killer.cancel()
        self._kill()
        self._walls.close()
        with contextlib.suppress(OSError):
            self._requests.shutdown(socket.SHUT_RDWR)
        with self._asking:  # a thread that still waited would wait on whichever file got the socket's number next
            self._requests.close()
        self._lifeline.close()

    def _has_hung_up(self) -> bool:
        """Its supervisor outlives it for a moment, so the process that was started cannot tell."""
        try:
            return not self._requests.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def _kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def _restart(self) -> None:
        self.close()
        self._start()
        self.load_like(self)

    def _start(self) -> None:
        plan = self.plan
        self._folder = plan.scratch / f"worker-{next(_STARTS)}"
        home = self._folder / "home"
        home.mkdir(parents=True)
        for folder in (self._folder, home) if plan.user else ():
            os.chown(folder, *plan.user)  # type: ignore[misc]
        self._requests, their_requests = socket.socketpair()
        self._lifeline, their_lifeline = socket.socketpair()
        channel, their_channel = socket.socketpair()
        self._walls = Walls(plan.gateway, plan.mounts, (plan.label, self._round), channel, on_fall=self.stop)
        self.client.importing = True
        self._walls.of_import.admit(self._stores.of.values() if self._stores else ())
        fds = (their_requests.fileno(), their_lifeline.fileno(), their_channel.fileno())
        self._log = self._folder.with_suffix(".log")
        with their_requests, their_lifeline, their_channel, self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [plan.python, Path(gate.worker.__file__).with_name("__main__.py"), *map(str, fds)],
                cwd=plan.root,
                env=self._variables(home),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=fds,
                start_new_session=True,  # Ctrl-C is the controller's to handle
                user=plan.user and plan.user[0],
                group=plan.user and plan.user[1],
                extra_groups=[] if plan.user else None,
            )
        spec = {**vars(plan), "variables": None, "home": home, "afresh": self.afresh, "unset": list(self._hash_seed)}
        spec["backends"] = list(plan.backends.of) if plan.backends else []
        spec["addresses"] = list(self._stores.variables) if self._stores and not self.afresh else []
        spec["stores"] = self._stores.files if self._stores else []
        self._requests.sendall(frame(to_json({**spec, "gateway": None, "mounts": None, "walls": self._folders()})))

    def _folders(self) -> dict[str, Any]:
        """Those that the walls let it change."""
        access, backends = self.plan.gateway.access, self.plan.backends
        own = [self._folder, self._log, self.plan.export, self.plan.copy_of or self.plan.export]
        own += [self.plan.probes] if self.plan.probes else []
        return {
            "own": [*own, *([backends.scratch, self._copies] if backends else [])],
            "allowed": ["/"] if access.is_open else [*access.folders, "/dev/shm"],
            "homes": self._folder / _SLOT_HOME,
        }

    def _variables(self, home: Path) -> dict[str, str]:
        own = {"HOME": str(home), "TMPDIR": str(home), **self._hash_seed}
        own |= self._first._stores.variables if self._first._stores else {}
        return {**trial_variables(_HARMLESS), **self.plan.variables, **self.plan.gateway.trust, **own}

    def ask(self, question: str, about: Any) -> Any:
        try:
            answer = self._exchange({"ask": question, "about": about})
        except TimeoutError:
            raise self._failure(f"its import did not finish in {LOAD_TIMEOUT_S} s") from None
        except (EOFError, OSError, ValueError):
            raise self._failure("its process ended during the import") from None
        self._walls.of_import.count_datagrams()
        if "error" in answer:
            broken = RefusedImport if self.client.attempts_so_far() else BrokenRevision
            raise (GateError if answer["foreign"] else broken)(self._problem(answer["error"]))
        return answer["reply"]

    def _exchange(self, message: dict[str, Any]) -> Any:
        with self._asking:
            self._requests.sendall(frame(to_json(message, exclude_none=True)))
            self._requests.settimeout(LOAD_TIMEOUT_S)
            try:
                self._requests.recv(1, socket.MSG_PEEK)
            finally:
                self._requests.settimeout(None)
            return read_message(self._requests.fileno())

    def _failure(self, message: str) -> GateError:
        with self._log.open("rb") as log:
            log.seek(max(0, self._log.stat().st_size - 2000))
            return GateError(self._problem(f"{message}\n{log.read().decode(errors='replace')}".rstrip()))

    def _problem(self, message: str) -> Problem:
        cure = "mend the error. For a missing module see `agent.root` and `agent.install`; for a variable, `agent.env`"
        if refused := [line_for(address) for address in self.client.attempts_so_far()]:
            message = f"the walls kept its import from {', '.join(refused)}. Then {message}"
            cure = f"move that out of the import; or if it is safe, add `allow: {json.dumps(refused)}` under `agent`"
            if any(attempt["why"] == NO_TRIAL for attempt in self.client.traffic.attempts.values()):
                cure = f"move that out of the import, or declare it as a read with recorded `responses`: {NO_TRIAL}"
        return Problem(f"{self.plan.label}: {message}".replace(f"{self.plan.export}/", ""), cure)
