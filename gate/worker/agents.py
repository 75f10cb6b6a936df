"""Loads the agent, as a function from a request and a trial to an answer."""

import importlib
import inspect
from collections.abc import Callable
from typing import Any

from gate.sandbox.encoding import encode
from gate.worker.frameworks.registry import driver_for
from gate.worker.trial import Trial

Agent = Callable[[str, Trial], str | None]


class PythonAgent:
    def __init__(self, name: str) -> None:
        module_name, _, attribute = name.partition(":")
        module = function = importlib.import_module(module_name.removesuffix(".py").replace("/", "."))
        for part in attribute.split("."):
            function = getattr(function, part)
        target: Any = driver_for(function) or function
        if not callable(target):
            raise TypeError(f"{name} is not a function, a compiled graph or a framework's agent")
        self.file: str | None = module.__file__
        self._function: Callable[..., Any] = target
        self._loop: Any = None
        signature = inspect.signature(target)
        self._takes_trial = _accepts(signature, 2)
        if not self._takes_trial and not _accepts(signature, 1):
            raise TypeError(f"{name}{signature} must take (request, trial)")
        if inspect.iscoroutinefunction(target):
            importlib.import_module("asyncio")  # once here, not in every trial

    def __call__(self, request: str, trial: Trial) -> str | None:
        answer = self._function(request, trial) if self._takes_trial else self._function(request)
        if inspect.isawaitable(answer):
            answer = self._await(answer)
        trial.approvals.end_turn()
        return answer if answer is None or isinstance(answer, str) else encode(answer)

    def _await(self, answer: Any) -> Any:
        """One loop serves all of a process's trials, so that a client can be kept from one to the next."""
        import asyncio

        if self._loop is None:
            self._loop = asyncio.new_event_loop()
        return self._loop.run_until_complete(answer)


def _accepts(signature: inspect.Signature, count: int) -> bool:
    try:
        signature.bind(*range(count))
    except TypeError:
        return False
    return True
