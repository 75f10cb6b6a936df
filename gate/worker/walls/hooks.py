"""What Python itself adds to the walls: the line of code behind an attempt, and trust in the gateway."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from gate.worker.audit_events import listen
from gate.worker.import_hooks import after_import
from gate.worker.toolbox import Active
from gate.worker.walls.addresses import host_and_port, plain_ip
from gate.worker.walls.files import WRITING, FileRules, real_path
from gate.worker.walls.resolver import Names

MOST_CALLERS = 200  # of one trial

Emit = Callable[[dict[str, Any]], None]

# For each path of an audit event: how it changes, its argument, that of its folder's descriptor, and whether a link
# at its end is followed.
_FILE_EVENTS: dict[str, list[tuple[str, int, int | None, bool]]] = {
    "open": [("open", 0, None, True)],
    "sqlite3.connect": [("open", 0, None, True)],
    "os.mkdir": [("create", 0, 2, False)],
    "os.symlink": [("create", 1, 2, False)],
    "os.link": [("create", 1, 3, False), ("link", 0, 2, False)],
    "os.rename": [("alter", 0, 2, False), ("alter", 1, 3, False)],
    "os.remove": [("alter", 0, 1, False)],
    "os.rmdir": [("alter", 0, 1, False)],
    "os.truncate": [("alter", 0, None, True)],
    "os.chmod": [("alter", 0, 2, True)],
    "os.chown": [("alter", 0, 3, True)],
    "os.utime": [("alter", 0, 3, True)],
}


class Callers:
    """Tells which line of the side's own code aimed at an address. The controller joins that to what was refused."""

    def __init__(self, export: str) -> None:
        self.move(export)
        self._at_import: dict[str, str] = {}
        self._lines = self._at_import
        self._emit: Emit | None = None
        self._process = os.getpid()

    def move(self, export: str) -> None:
        self._export = os.path.join(export, "")

    def begin_trial(self, emit: Emit) -> None:
        self._lines, self._emit, self._process = {}, emit, os.getpid()
        for address, where in list(self._at_import.items()):
            emit({"type": "caller", "address": address, "where": where})

    def note(self, address: str) -> None:
        if address in self._lines or len(self._lines) >= MOST_CALLERS:
            return
        if where := self._own_line(_stack()) or self._awaiting_line():
            self._lines[address] = where
            # A fork may have copied the writer's lock while another thread held it.
            if self._emit and Active.session and os.getpid() == self._process:
                self._emit({"type": "caller", "address": address, "where": where})

    def _own_line(self, innermost_first: Iterator[FrameType]) -> str | None:
        for frame in innermost_first:
            file = frame.f_code.co_filename
            if file.startswith(self._export) and "-packages/" not in file:
                return f"{file[len(self._export) :]}:{frame.f_lineno}"
        return None

    def _awaiting_line(self) -> str | None:
        """A library may connect in a task of its own. If only one line is waiting on a library, that is the one."""
        asyncio = sys.modules.get("asyncio")
        if not asyncio or not asyncio._get_running_loop():
            return None
        chains = [list(_awaited(task.get_coro())) for task in asyncio.all_tasks()]
        lines = {
            self._own_line(reversed(chain))
            for chain in chains
            if any("-packages/" in frame.f_code.co_filename for frame in chain[-3:])
        } - {None}
        return lines.pop() if len(lines) == 1 else None


def name_callers(callers: Callers, files: FileRules) -> None:
    """For where the kernel does the refusing."""
    names = Names()

    def on_file(event: str, args: tuple[Any, ...]) -> None:
        if is_file_change(event, args):
            for change, path in file_changes(event, args):
                if (refusal := files.refusal(change, path)) and refusal[1]:
                    callers.note(path)

    def on_look_up(_: str, args: tuple[Any, ...]) -> None:
        if isinstance(args[0], (str, bytes)):
            names.address(os.fsdecode(args[0]))

    def on_send(_: str, args: tuple[Any, ...]) -> None:
        if isinstance(args[1], (str, bytes)):
            callers.note(unix_name(args[1]))
        elif isinstance(args[1], tuple) and isinstance(args[1][0], str):
            callers.note(host_and_port(names.host(plain_ip(args[1][0])), args[1][1]))

    listen(_FILE_EVENTS, on_file)
    listen(("socket.getaddrinfo", "socket.gethostbyname"), on_look_up)
    listen(("socket.connect", "socket.sendto", "socket.sendmsg"), on_send)


def is_file_change(event: str, args: tuple[Any, ...]) -> bool:
    return event in _FILE_EVENTS and (event != "open" or bool(args[2] & WRITING))


def file_changes(event: str, args: tuple[Any, ...]) -> Iterator[tuple[str, str]]:
    for change, argument, folder, follow in _FILE_EVENTS[event]:
        if isinstance(args[argument], (str, bytes, os.PathLike)):
            with contextlib.suppress(OSError, ValueError):
                path = os.fsdecode(args[argument])
                if not path.startswith("/"):
                    path = f"{_folder(-1 if folder is None else args[folder])}/{path}"
                yield change, real_path(path, follow, os.getpid())


def unix_name(address: str | bytes) -> str:
    name = os.fsdecode(address)
    return name.replace("\0", "@") if name.startswith("\0") else os.path.realpath(name)


def trust_authority() -> None:
    """Some libraries pin a bundle of their own, whatever the variables say."""
    authority = os.environ["GATE_CA_FILE"]

    def trusting(wrap: Callable[..., Any]) -> Callable[..., Any]:
        def wrap_trusting(context: Any, *args: Any, **named: Any) -> Any:
            if not named.get("server_side") and not vars(context).get("_trusts_gate"):
                context.load_verify_locations(authority)
                context._trusts_gate = True
            return wrap(context, *args, **named)

        return wrap_trusting

    def adapt(ssl: Any) -> None:
        for name in ("wrap_socket", "wrap_bio"):
            setattr(ssl.SSLContext, name, trusting(getattr(ssl.SSLContext, name)))

    after_import({"ssl": adapt})


def _folder(fd: int) -> str:
    if fd < 0:
        return os.getcwd()
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(fd, fcntl.F_GETPATH, bytes(1024)).partition(b"\0")[0])
    return f"/proc/self/fd/{fd}"


def _stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        yield frame
        frame = frame.f_back


def _awaited(coroutine: Any) -> Iterator[FrameType]:
    while frame := getattr(coroutine, "cr_frame", None):
        yield frame
        coroutine = coroutine.cr_await
