"""Puts a worker behind the best walls that this machine has, before it imports anything of the repository's."""

import os
import socket
import sys
from _thread import allocate_lock, start_new_thread  # once `threading` is loaded, every fork pays for it
from collections.abc import Mapping
from typing import Any, NoReturn

from gate.worker import processes
from gate.worker.walls import hooks, seccomp
from gate.worker.walls.controller import WORKER, Controller
from gate.worker.walls.files import FileRules
from gate.worker.walls.signals import hold_signals_once_handled


class Walls:
    def __init__(self, spec: Mapping[str, Any], requests: int, lifeline: int, channel: int) -> None:
        """Returns in the worker. Where the kernel offers a filter, a supervisor stays behind as its parent."""
        controller, walls = Controller(channel), spec["walls"]
        files = FileRules([*walls["own"], *walls["allowed"]])
        self.callers = hooks.Callers(spec["export"])
        self._controller, self._fallback = controller, None
        if seccomp.is_supported() and _fork_under_filter(controller, walls, requests, lifeline):
            os.environ["RES_OPTIONS"] = "ndots:0"  # or a search domain would be added to the name of an attempt
            hooks.name_callers(self.callers, files)
            hold_signals_once_handled()
        else:
            from gate.worker.walls.fallback import Fallback

            is_python = not spec["agent"] or spec["agent"]["python"]
            walls["are_down"] = not is_python
            controller.ask(WORKER, "raised", "audit hooks" if is_python else "none")
            self._fallback = Fallback(controller, self.callers, files, FileRules(walls["own"]))
            if is_python:
                self._fallback.guard()
        hooks.trust_authority()

    def mount(self, tools: Mapping[str, Any]) -> None:
        """The worker's last word to the controller's end: where a supervisor stands, the channel is then its alone."""
        if tools:
            self._controller.ask(WORKER, "mount", tools)
        if not self._fallback:
            self._controller.close()

    def enter_slot(self, number: int, home: str) -> None:
        os.mkdir(home)  # which also tells the supervisor whose process this is
        if self._fallback:
            self._fallback.enter_slot(number)


def _fork_under_filter(controller: Controller, walls: Mapping[str, Any], requests: int, lifeline: int) -> bool:
    """Where the filter cannot stand, the parent goes on as the worker, and this is False."""
    parents, childs = socket.socketpair()
    worker = os.fork()
    if worker == 0:
        parents.close()
        with childs:
            if not childs.recv(1) or not _install_filter(childs):
                os._exit(0)
        return True
    childs.close()
    with parents:
        if _may_steer(worker):
            parents.send(b".")
        parents.shutdown(socket.SHUT_WR)
        listeners = socket.recv_fds(parents, 1, 1)[1]
    if listeners:
        os.close(requests)
        _supervise(listeners[0], controller, walls, worker, lifeline)
    os.waitpid(worker, 0)
    return False


def _may_steer(child: int) -> bool:
    try:
        os.close(os.open(f"/proc/{child}/mem", os.O_RDWR))
    except OSError:
        return False
    return True


def _install_filter(parent: socket.socket) -> bool:
    """Under the filter, sending its listener would wait on that very listener. So an older thread sends it."""
    listeners: list[int] = []
    installed, sent = allocate_lock(), allocate_lock()
    installed.acquire()
    sent.acquire()

    def send() -> None:
        installed.acquire()
        for listener in listeners:
            try:
                socket.send_fds(parent, [b"."], [listener])
            except OSError:  # the supervisor has died, and every filtered call would wait for it
                os._exit(1)
            os.close(listener)
        sent.release()

    start_new_thread(send, ())
    if (listener := seccomp.install_filter()) is not None:
        listeners.append(listener)
    installed.release()
    sent.acquire()
    return bool(listeners)


def _supervise(listener: int, controller: Controller, walls: Mapping[str, Any], worker: int, lifeline: int) -> NoReturn:
    try:
        processes.adopt_orphans()
        controller.ask(WORKER, "raised", "kernel", fds=[listener])
        from gate.worker.walls.supervisor import Supervisor

        Supervisor(listener, controller, walls).serve(worker, lifeline)
    except EOFError:
        pass
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        processes.leave()
