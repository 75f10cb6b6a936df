"""The work that an agent leaves behind when it answers, which can still write.

Work is the agent's own if its code started it, or if it runs that code. Libraries' threads and tasks are not waited
for, and neither is a consumer that waits for something to do.
"""

import atexit
import functools
import os
import select
import sys
import time
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary, finalize

from gate.worker import probing
from gate.worker.audit_events import listen
from gate.worker.failures import describe
from gate.worker.import_hooks import after_import, around
from gate.worker.processes import adopt_orphans
from gate.worker.toolbox import Active, is_sandbox_tool

if TYPE_CHECKING:
    from gate.worker.external.programs import Programs

_POLL_S = 0.005
_STANDARD = os.path.dirname(os.__file__) + os.sep
_ASYNCIO = f"{_STANDARD}asyncio{os.sep}"
# Each of these starts work, and returns it unless it is the method's own object.
_STARTERS = {
    "threading": ["Thread.start"],
    "multiprocessing.process": ["BaseProcess.start"],
    "concurrent.futures.thread": ["ThreadPoolExecutor.submit"],
    "concurrent.futures.process": ["ProcessPoolExecutor.submit"],
    "asyncio.base_events": ["BaseEventLoop.create_task", "BaseEventLoop.call_at"],
    "asyncio.tasks": ["run_coroutine_threadsafe"],
}
_PROGRAM_STARTERS = frozenset({"subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn"})  # audit events


class Stragglers:
    def __init__(self, spec: Mapping[str, Any]) -> None:
        self.loop: Any = None  # that of an async agent, which runs only while something here drives it
        self.exit_handlers: list[functools.partial[Any]] = []
        self.programs: Callable[[], Iterable[str]] = tuple  # the work of an agent in another language
        self.last_step: Callable[[], None] = lambda: None
        self._schedulers: set[Any] = set()
        self._forks: list[int] = []  # for each, a pipe that closes once it and its own forks have gone
        self._helpers: Programs | None = None  # set once the agent's own code starts a program in a trial
        self._earlier_children: set[str] = set()
        self._spec, self._export, self._sandbox = spec, os.path.join(spec["export"], ""), spec["sandbox"]
        self._started: WeakValueDictionary[int, Any] = WeakValueDictionary()  # by id

    def install(self) -> None:
        after_import({name: functools.partial(self._watch, paths) for name, paths in _STARTERS.items()})
        after_import({"apscheduler.schedulers.base": self._watch_schedulers})
        self._watch_exit_handlers()
        self._watch_forks()
        listen(_PROGRAM_STARTERS, self._watch_programs)

    def wait(self, most_s: float, tell: Callable[[str], None]) -> None:
        """`tell` hears what is being waited for."""
        deadline, told = time.perf_counter() + most_s, None
        if self._helpers:
            self._helpers.note_activity()
        # The second look sees work that was handed on during the first.
        while time.perf_counter() < deadline and (work := next(self._work(), None) or next(self._work(), None)):
            if work != told:
                tell(told := work)
            if self.loop:
                self.loop.run_until_complete(sys.modules["asyncio"].sleep(_POLL_S))
            else:
                time.sleep(_POLL_S)

    def finish(self, tell: Callable[[str], None]) -> None:
        """Waits for as long as it takes. An exit handler may be what ends the work, so those do not wait long."""
        if self.exit_handlers:
            self.wait(2, tell)
            while self.exit_handlers:
                tell("an exit handler")
                try:
                    self.exit_handlers.pop()()
                except Exception as error:  # Python, too, only prints it
                    print(describe(error), file=sys.stderr)
        self.wait(float("inf"), tell)
        helpers, self._helpers = self._helpers, None
        if helpers:
            helpers.finish()
        self.last_step()

    def _watch(self, paths: list[str], module: types.ModuleType) -> None:
        for path in paths:
            kind, _, name = path.rpartition(".")
            owner = getattr(module, kind) if kind else module
            setattr(owner, name, self._noting(getattr(owner, name)))

    def _noting(self, start: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(start)
        def noting(*args: Any, **named: Any) -> Any:
            caller: Any = sys._getframe(1)
            while caller.f_back and caller.f_code.co_filename.startswith(_ASYNCIO) and caller.f_code.co_name != "_run":
                caller = caller.f_back
            given = args
            if start.__name__ == "start":
                given = (type(args[0]).run, *map(vars(args[0]).get, ("_target", "function")))
            own = self._is_own(caller.f_code) or any(map(self._is_own, given))
            work = start(*args, **named)
            if own:
                started = args[0] if work is None else work
                self._started[id(started)] = started
            return work

        return noting

    def _watch_schedulers(self, module: types.ModuleType) -> None:
        """APScheduler's thread or timer is a library's, but its jobs are the agent's."""

        @around(module, "BaseScheduler.start")
        def starting(start: Callable[..., Any], scheduler: Any, *args: Any, **named: Any) -> Any:
            self._schedulers.add(scheduler)
            return start(scheduler, *args, **named)

    def _work_of_schedulers(self) -> Iterator[str]:
        for scheduler in [each for each in self._schedulers if each.running]:
            yield from (f"the scheduled job {job.name}" for job in scheduler.get_jobs() if job.next_run_time)
            if any(any(list(executor._instances.values())) for executor in scheduler._executors.values()):
                yield "a scheduled job"

    def _watch_forks(self) -> None:
        """A fork keeps the sandbox's tools. A program that it starts closes the pipe."""
        fork = os.fork

        def forking() -> int:
            if not (Active.session and self._is_own(sys._getframe(1).f_code)):
                return fork()
            watched, held = os.pipe()
            if child := fork():
                os.close(held)
                self._forks.append(watched)
            return child

        os.fork = forking

    def _work_of_forks(self) -> Iterator[str]:
        for pipe in list(self._forks):
            closing = select.poll()
            closing.register(pipe)
            if closing.poll(0):
                self._forks.remove(pipe)
                os.close(pipe)
            else:
                yield "a forked process"

    def _watch_programs(self, *_: object) -> None:
        if Active.session and not self._helpers:
            codes = (frame.f_code for frame in _stack(sys._getframe(2)))  # from below the hook
            if self._is_own(next(filter(_is_outside_python, codes), None)):
                from gate.worker.external.programs import Programs, children

                adopt_orphans()
                self._helpers, self._earlier_children = Programs(self._spec), set(children())
                Active.session.on_request = self._helpers.note_activity

    def _work_of_programs(self) -> Iterator[str]:
        yield from self.programs()
        if self._helpers:
            processes = sys.modules.get("multiprocessing.process")
            pooled = {str(each.pid) for each in processes.active_children()} if processes else set()
            yield from self._helpers.work_beside(self._earlier_children | pooled)

    def _watch_exit_handlers(self) -> None:
        """A trial's process ends without running any, since those of libraries only flush and close."""
        register, unregister, begin = atexit.register, atexit.unregister, finalize.__init__

        def is_own(handler: Any) -> bool:
            stops_work = getattr(handler.func, "__qualname__", "").endswith(("Event.set", "Scheduler.shutdown"))
            return self._is_own(handler) or bool(
                (Active.session or stops_work) and self._is_own(sys._getframe(2).f_code)
            )

        def registering(function: Any, /, *args: Any, **named: Any) -> Any:
            handler = functools.partial(function, *args, **named)
            if is_own(handler):
                self.exit_handlers.append(handler)
            return register(function, *args, **named)

        def unregistering(function: Any, /) -> None:
            self.exit_handlers[:] = [handler for handler in self.exit_handlers if handler.func != function]
            unregister(function)

        def beginning(finalizer: Any, watched: Any, function: Any, /, *args: Any, **named: Any) -> None:
            begin(finalizer, watched, function, *args, **named)
            if is_own(functools.partial(function, *args)):
                self.exit_handlers.append(functools.partial(lambda: finalizer.atexit and finalizer()))

        vars(atexit).update(register=registering, unregister=unregistering)
        finalize.__init__ = beginning  # type: ignore[method-assign]

    def _is_own(self, value: Any) -> bool:
        """Of code, or of what runs it."""
        kind = type(value)
        if kind is types.CodeType:
            file = value.co_filename
            return file.startswith(self._export) and "-packages" not in file and file != self._sandbox
        if kind is types.FunctionType:
            return is_sandbox_tool(value) or self._is_own(value.__code__)
        if kind is types.MethodType:
            return self._is_own(value.__func__)
        if kind is types.CoroutineType:
            return self._is_own(value.cr_code)
        return kind is functools.partial and any(map(self._is_own, (value.func, *value.args)))

    def _work(self) -> Iterator[str]:
        yield from self._work_of_programs()
        yield from self._work_of_forks()
        yield from self._work_of_schedulers()
        if self.loop:
            yield from self._work_of_loop(self.loop)
        threading = sys.modules.get("threading")
        if not threading:
            return
        for each in (reference() for reference in self._started.valuerefs()):
            if each and type(each).__module__.startswith("concurrent.") and not each.done():
                yield "a job in a pool"
        if processes := sys.modules.get("multiprocessing.process"):
            yield from (f"the process {each.name}" for each in processes.active_children() if id(each) in self._started)
        tops = sys._current_frames()
        for thread in threading.enumerate():
            if thread is not threading.current_thread() and thread.ident in tops:
                yield from self._work_of_thread(thread, list(_stack(tops[thread.ident])))

    def _work_of_thread(self, thread: Any, stack: list[types.FrameType]) -> Iterator[str]:
        files = [frame.f_code.co_filename.removeprefix(_STANDARD) for frame in stack]
        if files[:2] == ["selectors.py", f"asyncio{os.sep}base_events.py"]:
            yield from self._work_of_loop(stack[1].f_locals["self"])
        elif files[:2] == ["selectors.py", "socketserver.py"]:
            return
        elif id(thread) in self._started or any(self._is_own(frame.f_code) for frame in stack):
            outside = (
                frame for frame, file in zip(stack, files, strict=True) if file not in ("threading.py", "queue.py")
            )
            waiter = next(outside, None)
            if not (files[0] == "threading.py" and _sleeps(stack[0]) and (not waiter or self._is_own(waiter.f_code))):
                yield f"the thread {thread.name}"

    def _work_of_loop(self, loop: Any) -> Iterator[str]:
        for task in sys.modules["asyncio"].all_tasks(loop):
            if (id(task) in self._started or self._is_own(task.get_coro())) and not self._is_idle(task):
                yield f"the task {getattr(task.get_coro(), '__qualname__', task.get_name())}"
        for timer in list(getattr(loop, "_scheduled", ())):
            if id(timer) in self._started and not timer.cancelled():
                yield "a timer of the event loop"
        ready = list(getattr(loop, "_ready", ()))
        if any(self._is_own(each) for handle in ready for each in (handle._callback, *(handle._args or ()))):
            yield "a callback of the event loop"

    def _is_idle(self, task: Any) -> bool:
        """Whether the agent's own code waits on a queue or an event. A library that does so is waiting for a reply."""
        codes, coroutine = [], task.get_coro()
        while isinstance(coroutine, types.CoroutineType):
            codes.append(coroutine.cr_code)
            coroutine = coroutine.cr_await
        waits = len(codes) > 1 and codes[-1].co_filename in (f"{_ASYNCIO}queues.py", f"{_ASYNCIO}locks.py")
        return waits and self._is_own(codes[-2]) and task._fut_waiter is not None and not task._fut_waiter.done()


def _stack(frame: types.FrameType | None) -> Iterator[types.FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _is_outside_python(code: types.CodeType) -> bool:
    """The wrapper that hands the probes on to a program counts as Python's."""
    file = code.co_filename
    return file != probing.__file__ and (not file.startswith((_STANDARD, "<frozen")) or "-packages" in file)


def _sleeps(frame: types.FrameType) -> bool:
    """Whether this is a `Condition.wait` with no time limit, which nothing has woken yet."""
    names = frame.f_locals
    return "waiter" in names and names["timeout"] is None and names["waiter"] in names["self"]._waiters
