"""Holds what the candidate's trials reached against its tools, and against the code that it changes."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from gate.model.comparison import ChangedFile
from gate.model.coverage import Reached
from gate.model.tools import Tool
from gate.pipeline.sides.changed_code import ADD_A_CASE, ChangedCode
from gate.pipeline.sides.prepare import Prepared
from gate.suite.backends import declared_tools

if TYPE_CHECKING:
    from gate.pipeline.sides.changed_files import ChangedFiles

_REACH_IT = f"{ADD_A_CASE} or, for an error path, with `faults`"


def untested(
    prepared: Prepared, reached: Reached, code: ChangedCode | None, files: "ChangedFiles"
) -> Iterator[ChangedFile]:
    """The code and the write tools that the change brings, and no case is about. For all that the policy selects."""
    base, suite, plan = prepared.base_side, prepared.suite, prepared.plan
    if code and base and not files.is_new_agent(base):
        cure = "Give a case that does one of the policy's `smoke_tags`" if plan.unselected else _REACH_IT
        for path, what in code.unrun(reached.ran, files.opened, prepared.candidate, base, cure):
            yield ChangedFile(path, "untested", what)
    old = getattr(base, "suite", None)
    if old is None or not old.tools:  # a first declaration says what was there already
        return
    known = {old.digest_of(case) for case in old.cases}
    if any(case.id in plan.unselected and suite.digest_of(case) not in known for case in suite.cases):
        return  # its case may be one of those that did not run
    for name in _new_writes(declared_tools(suite), old.tools):
        if name not in reached.called | reached.challenged:
            why = f"This change adds the write tool {name}, and no trial called it."
            yield ChangedFile(name, "untested", f"{why} {ADD_A_CASE}.")


def _new_writes(tools: Mapping[str, Tool], old: Mapping[str, Tool]) -> list[str]:
    return [name for name, tool in tools.items() if tool.effect == "write" and name not in old]
