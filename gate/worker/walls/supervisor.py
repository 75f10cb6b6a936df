"""The worker's parent, which decides every call that the filter stops, for the worker and all under it.

It is their ancestor and has their user, since only such a process may read their memory without privileges.
"""

import contextlib
import errno
import os
import select
import signal
import struct
from collections.abc import Mapping
from typing import Any

from gate.worker.walls.calls import Call, lineage
from gate.worker.walls.controller import WORKER, Controller
from gate.worker.walls.files import FileRules
from gate.worker.walls.seccomp import Listener
from gate.worker.walls.sockets import Sockets, destinations


class Supervisor:
    def __init__(self, listener: int, controller: Controller, walls: Mapping[str, Any]) -> None:
        self._listener, self._controller = Listener(listener), controller
        self._files = FileRules([*walls["own"], *walls["allowed"]])
        self._sockets = Sockets(controller, FileRules(walls["own"]))
        self._homes = os.path.realpath(walls["homes"])
        self._slots: dict[tuple[int, int], int] = {}  # the number of each slot's process

    def serve(self, worker: int, lifeline: int) -> None:
        """Until the worker ends, or the controller lets go."""
        ended, wake = os.pipe2(os.O_NONBLOCK)
        signal.set_wakeup_fd(wake)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        os.write(wake, b".")  # it may have ended already
        waiting = select.poll()
        for fd in (self._listener.fd, self._sockets.resolver.fileno(), ended, lifeline):
            waiting.register(fd, select.POLLIN)
        while True:
            for fd, event in waiting.poll():
                if fd == lifeline or not event & select.POLLIN:
                    return
                if fd == self._listener.fd:
                    with contextlib.suppress(FileNotFoundError, InterruptedError):
                        call = Call(self._listener)
                        self._listener.answer(call.id, self._decide_or_refuse(call))
                elif fd == ended:
                    os.read(ended, 4096)
                    if os.waitpid(worker, os.WNOHANG)[0]:
                        return
                else:
                    self._sockets.answer_look_up()

    def _decide_or_refuse(self, call: Call) -> int | None:
        """What cannot be read is never let through."""
        try:
            return self._decide(call)
        except PermissionError:  # the program has changed its user, or hides its memory
            unseen = f"whatever it passed to {call.name}(), which gate may not read"
            self._controller.ask(self._slot_of(call), "refused", "file", unseen, call.program)
            return errno.EACCES
        except (FileNotFoundError, ProcessLookupError):
            return errno.EBADF
        except (OSError, ValueError, OverflowError, struct.error) as error:
            return errno.ENOTSOCK if getattr(error, "errno", 0) in (errno.ENODATA, errno.ENOTSUP) else errno.EFAULT

    def _decide(self, call: Call) -> int | None:
        if call.name == "recvfrom":
            self._sockets.receive(call)
        elif call.name == "listen":
            self._sockets.note_maker(call, self._slot_of(call))
        elif call.name == "bind":
            file = self._sockets.bind(call, self._slot_of(call))
            return self._change(call, "alter", file) if file else None
        elif call.name in ("connect", "sendto", "sendmsg", "sendmmsg"):
            for pointer, size in destinations(call):
                if (error := self._sockets.reach(call, self._slot_of(call), pointer, size)) is not None:
                    return error
        else:
            for change, path in call.changes():
                if error := self._change(call, change, path):
                    return error
        return None

    def _change(self, call: Call, change: str, path: str) -> int | None:
        if change == "create" and path.startswith(self._homes) and (number := path[len(self._homes) :]).isdecimal():
            self._note_slot(call, int(number))
        refusal = self._files.refusal(change, path)
        if refusal is None:
            return None
        error, is_attempt = refusal
        if is_attempt:
            self._controller.ask(self._slot_of(call), "refused", "file", path, call.program)
        return error

    def _note_slot(self, call: Call, number: int) -> None:
        """A slot makes itself known by making its home, which is named after its number."""
        if number not in self._slots.values():
            self._slots[next(lineage(call.thread))] = number

    def _slot_of(self, call: Call) -> int:
        while True:
            try:
                return next((self._slots[each] for each in lineage(call.thread) if each in self._slots), WORKER)
            except (FileNotFoundError, ProcessLookupError):  # an ancestor has just ended, so there is a new one
                os.stat(f"/proc/{call.thread}")
