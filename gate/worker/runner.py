"""Runs one job: a trial, or the part of one that a killed or finished trial still needs."""

import contextlib
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from gate.sandbox.backends import Backends
from gate.sandbox.declarations import Hook, settle
from gate.sandbox.session import Session
from gate.worker.failures import Ended, describe, failed_assertion
from gate.worker.hygiene import Leftovers
from gate.worker.listener import Listener
from gate.worker.probing import marks_so_far
from gate.worker.puppet import perform
from gate.worker.side import LoadedSide
from gate.worker.toolbox import Active
from gate.worker.trial import AgentTrial
from gate.worker.warm_up import leave_out_of_latency
from gate.worker.wire import EventWriter, Link

BETWEEN_TURNS_S = 2

Ending = tuple[str, str | None]


class Runner:
    def __init__(
        self,
        side: LoadedSide,
        events: EventWriter,
        link: Link | None,
        leftovers: Leftovers,
        quit: Callable[[], NoReturn],
    ) -> None:
        self._side, self._events, self._leftovers, self._quit = side, events, leftovers, quit
        self._emit, self._link = events.emit, link
        self._listener: Listener | None = None
        self.spent = False  # the agent's exit handlers have run, so this process can take no other trial
        leave_out_of_latency()

    def run(self, job: Mapping[str, Any]) -> None:
        self._job = job
        self._leftovers.begin_trial()
        side, link = self._side, self._link
        state = side.states.of(job.get("fixture"))
        backends = Backends(
            side.spec["backends"], link.ask if link else None, {} if job.get("live") else side.sandbox.backends
        )
        session = self._session = Active.session = Session(side.tools, state, job, self._emit, self._stop, backends)
        trial = self._trial = session.trial = AgentTrial(session, self._side.toolbox, job)
        self._latency: float | None = None
        if "recorded" in job:
            self._finish(self._revisit(job["recorded"]))
            return
        ending = self._set_up()
        if ending is None and "played" in job:
            ending = self._play(job["played"])
        elif ending is None:
            session.started = time.perf_counter()
            self._emit({"type": "start", "clock": session.started})
            if self._side.spec["afresh"]:
                self._events.ring()  # its time runs from here, not from the import
            session.stopwatch.start()
            session.has_begun = True
            ending = self._perform(job["puppet"]) if "puppet" in job else self._converse(trial)
            self._stop_clock()
            if "puppet" in job or not job.get("is_replay"):  # a check may ask a model too
                self._run_checks()
        self._finish(ending)

    def _set_up(self) -> Ending | None:
        sandbox, root = self._side.sandbox, self._session.state.root
        self._session.reset_backends()
        if self._link:
            self._listener = self._listener or Listener()
            collects = bool(self._session.backends)
            self._link.ask({"ask": "listen", "address": self._listener.address, "collects": collects})
        for hook in sandbox.reset_checks:
            status, message = self._ask(hook)
            if status != "pass":
                return "harness-error", f"the sandbox was not reset ({hook.__name__}): {message}"
        for hook in sandbox.setups:
            try:
                settle(hook(root, self._trial))
                self._session.record_outside_change("setup")
            except Exception as error:
                return "harness-error", f"the sandbox's set-up failed: {describe(error)}"
        return None

    def _converse(self, trial: AgentTrial) -> Ending:
        assert self._side.agent
        request, stragglers, stopwatch = trial.request, self._side.stragglers, self._session.stopwatch
        history: list[dict[str, str]] = []  # the agent may change its own
        try:
            turns = list(self._job.get("turns") or ())
            while True:
                answer = self._side.agent(request, trial)
                answered = stopwatch.read()
                said = [{"role": "user", "content": request}, {"role": "assistant", "content": answer or ""}]
                history += said
                following = _as_message(turns.pop(0)) if turns else self._ask_user(history)
                if following is None:
                    break
                stragglers.wait(BETWEEN_TURNS_S, lambda work: None)
                stopwatch.leave_out(stopwatch.read() - answered)
                trial.approvals.end_turn()
                trial.history += [dict(each) for each in said]
                self._emit({"type": "message", "role": "agent", "text": answer or "", "said_s": self._session.clock()})
                self._emit(following)
                request = following["text"]
            trial.answer, self._latency = answer, answered
            self.spent = bool(stragglers.exit_handlers)
            stragglers.finish(self._tell_straggler)
            trial.approvals.end_turn()
        except Ended as ended:
            return ended.ending, str(ended)
        except SystemExit as error:
            return "exited", f"the agent called sys.exit({error.code!r})"
        except BaseException as error:
            return "raised", describe(error)
        return "completed", None

    def _ask_user(self, history: list[dict[str, str]]) -> dict[str, Any] | None:
        if not (self._job.get("user_answers") and self._link):
            return None
        with self._session.lock, self._session.stopwatch.paused():
            reply = self._link.ask({"ask": "user", "trial": self._job["id"], "history": history})
        if "error" in reply:
            self._trial.answer = history[-1]["content"]
            raise Ended(reply.get("ending", "harness-error"), reply["error"])
        message: dict[str, Any] | None = reply.get("message")
        return message

    def _perform(self, script: Mapping[str, Any]) -> Ending:
        try:
            perform(self._session, script["events"])
        except Ended as ended:
            return ended.ending, str(ended)
        self._trial.answer = script["answer"]
        return "completed", None

    def _tell_straggler(self, work: str) -> None:
        self._emit({"type": "straggler", "work": work, "answer": self._trial.answer, "latency_s": self._latency})

    def _revisit(self, recorded: Mapping[str, Any]) -> Ending:
        """Puts back the state that a trial left, for this side's checks or for a teardown that never ran."""
        self._session.mirror(recorded["changes"])
        self._session.calls = recorded["calls"]
        self._trial.answer = recorded["answer"]
        if recorded["checks"]:
            self._run_checks()
        return "completed", None

    def _play(self, played: Mapping[str, Any]) -> Ending:
        from gate.sandbox.playback import play

        try:
            play(self._session, played["calls"])
        except (LookupError, TypeError, ValueError) as error:
            return "harness-error", f"a recorded change does not fit this state: {error}"
        self._trial.answer = played["answer"]
        self._run_checks()
        return "completed", None

    def _run_checks(self) -> None:
        for name, hook in self._side.sandbox.checks.items():
            status, message = self._ask(hook)
            never = name in self._side.sandbox.never_checks
            self._emit({"type": "team_check", "name": name, "status": status, "message": message, "never": never})

    def _ask(self, hook: Hook) -> tuple[str, str]:
        state = self._session.state
        try:
            result = settle(hook(state.root, self._trial))
        except AssertionError as error:
            return "fail", str(error) or failed_assertion(error)
        except (Exception, SystemExit) as error:
            return "error", describe(error)
        finally:
            with contextlib.suppress(ValueError):
                state.take_changes()  # a check only looks
        if result is None or result is True:
            return "pass", ""
        if result is False or (isinstance(result, str) and result):
            return "fail", result or "it returned False"
        return "error", f"it returned {result!r:.80}; a check returns True, False, or the text of a failure"

    def _stop_clock(self) -> None:
        session = self._session
        with session.lock:  # a call that another thread is making ends first
            if not session.closed:
                with session.stopwatch.paused():
                    session.collect()
            session.closed = True
            self._emit({"type": "stop", "clock": time.perf_counter()})
            if self._latency is None:
                self._latency = session.stopwatch.read()

    def _stop(self, ending: str, message: str) -> NoReturn:
        """From inside the agent's call, which could swallow any exception."""
        if ending == "harness-error":  # a backend has failed, and cannot be asked again
            self._session.closed = True
        self._stop_clock()
        self._finish((ending, message))
        self._quit()

    def _finish(self, ending: Ending) -> None:
        self._session.closed = True
        fault = self._tear_down() or self._reset() or self._leftover()
        status, error = ("harness-error", fault) if fault and ending[0] != "harness-error" else ending
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        end = {"type": "end", "ending": status, "error": error, "answer": self._trial.answer}
        self._emit({**end, "latency_s": self._latency, "ran": marks_so_far()})
        self._events.ring()
        Active.session = None

    def _tear_down(self) -> str | None:
        for hook in () if self._job.get("recorded", {}).get("checks") else self._side.sandbox.teardowns:
            try:
                settle(hook(self._session.state.root, self._trial))
            except Exception as error:
                self._side.states.forget(self._job.get("fixture"))
                return f"the sandbox's teardown failed: {describe(error)}"
        return None

    def _reset(self) -> str | None:
        state = self._session.state
        with contextlib.suppress(LookupError, TypeError, ValueError):
            state.reset()
            # Reading a large state would be most of a puppet's time, and the agent's own trials have tried these tools.
            if "puppet" in self._job or state.is_pristine(apart_from=self._session.backends.kept):
                return None
        self._side.states.forget(self._job.get("fixture"))
        return (
            "a sandbox tool changed the state in a way that gate can neither record nor undo;"
            " use the methods of dict and list, not heapq or dict.__setitem__"
        )

    def _leftover(self) -> str | None:
        return self._leftovers.found and (
            f"it read {self._leftovers.found}, which another trial wrote;"
            " keep a trial's files in its temporary folder, or name them after trial.id"
        )


def _as_message(turn: str | dict[str, Any]) -> dict[str, Any]:
    fields = {"say": turn} if isinstance(turn, str) else turn
    return {"type": "message", "role": "user", "text": fields["say"], "approves": fields.get("approves")}
