"""Finds the case that a recorded run is a trial of: by its id, or else by its request."""

from collections.abc import Iterable

from gate.model.case import Case
from gate.model.evidence import Trial
from gate.traces.identity import input_id


class CaseFinder:
    def __init__(self, cases: Iterable[Case] = ()) -> None:
        self._ids: set[str] = set()
        self._by_request: dict[str, str | None] = {}  # None where cases share a request
        for case in cases:
            self.learn(case.id, case.request)

    def learn(self, case: str, request: str) -> None:
        self._ids.add(case)
        if request and self._by_request.setdefault(key := input_id(request), case) != case:
            self._by_request[key] = None

    def find(self, trial: Trial) -> str | None:
        named = next((name for name in (trial.case, trial.trace_id) if name in self._ids), None)
        return named or self._by_request.get(input_id(trial.request))
