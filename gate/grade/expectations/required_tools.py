"""`required_tools`: each is to be called with success, in any order and with any arguments."""

from gate.grade.calls import explain_unmet
from gate.grade.checks import Expectation
from gate.grade.grading import Grading
from gate.model.case import CallPattern


def _check(grading: Grading, names: list[str]) -> None:
    used = {call.tool for call in grading.calls if grading.succeeded(call)}
    for name in names:
        if name not in used:
            explain_unmet(grading, "required_tools", CallPattern(tool=name), set())


REQUIRED_TOOLS = Expectation(
    key="required_tools", rank=30, about_calls=True, is_name_list=True, tools=list, needs=("calls",), check=_check
)
