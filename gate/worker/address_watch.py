"""Tells whether an import may have kept a backend's address. Each slot has its own, so it would need its own import."""

import os
import resource
import sys
from collections.abc import Collection
from types import FrameType
from typing import Any


class AddressWatch:
    def __init__(self, variables: Collection[str]) -> None:
        self._was_read = any(name.startswith("PG") for name in variables)  # libpq reads those out of Python's sight
        self._programs = _work_of_programs()
        kind = type(os.environ)
        get = kind.__getitem__  # every way to read a value or to copy them all comes here

        def getting(environment: Any, name: Any) -> Any:
            value = get(environment, name)
            if os.fsdecode(name) in variables and not _is_search_for_proxies(sys._getframe(1).f_back):
                self._was_read = True
            return value

        kind.__getitem__ = getting  # type: ignore[method-assign]

    @property
    def may_be_kept(self) -> bool:
        """A program inherits the variables, and may have printed one."""
        return self._was_read or _work_of_programs() != self._programs


def _is_search_for_proxies(frame: FrameType | None) -> bool:
    """Making an HTTP client goes through all the variables, and keeps only those."""
    return frame is not None and frame.f_code.co_name == "getproxies_environment"


def _work_of_programs() -> int:
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
