"""Which version of each case runs in each lane."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gate.grade.describe import describe
from gate.model.base import Lane, digest
from gate.model.case import Case, case_digest
from gate.model.comparison import CaseInfo
from gate.model.problems import GateError, Problem
from gate.model.suite import Fixture, Suite
from gate.suite.names import suggest

Edits = Mapping[str, Literal["added", "edited", "removed"]]

_SEEN_BY_AGENT = ("request", "context", "turns", "now", "user", "faults", "planted", "tools")


class Version(NamedTuple):
    case: Case
    fixture: Fixture | None

    @property
    def key(self) -> str:
        return digest(case_digest(self.case), self.fixture.digest if self.fixture else "")

    def looks_like(self, other: "Version") -> bool:
        """To the agent, so that one trial can be graded on both."""
        same_state = (self.fixture and self.fixture.digest) == (other.fixture and other.fixture.digest)
        return same_state and all(getattr(self.case, name) == getattr(other.case, name) for name in _SEEN_BY_AGENT)


@dataclass
class Plan:
    cases: list[CaseInfo] = field(default_factory=list)
    candidate: dict[str, Version] = field(default_factory=dict)
    base: dict[str, Version] = field(default_factory=dict)  # of edited and removed cases
    unselected: set[str] = field(default_factory=set)
    selection: str | None = None

    def version(self, case: str, lane: Lane) -> Version | None:
        if lane == "candidate":
            return self.candidate.get(case)
        return self.base.get(case) or (self.candidate.get(case) if lane == "baseline" else None)


def make_plan(suite: Suite, base: Suite | None, edits: Edits, ids: Sequence[str], tags: Sequence[str]) -> Plan:
    ours = {case.id: case for case in suite.cases if not case.live}
    theirs = {case.id: case for case in base.cases if not case.live} if base else {}
    if unknown := [name for name in ids if name not in ours and name not in theirs]:
        raise GateError(*(Problem(f"--case {name}: there is no such case", suggest(name, ours)) for name in unknown))
    plan = Plan()
    if ids or tags:
        plan.selection = " ".join([*(f"--case {name}" for name in ids), *(f"--tag {tag}" for tag in tags)])
    elif tags := suite.policy.smoke_tags:
        plan.selection = f"the policy's smoke subset ({', '.join(tags)})"

    for name in {**theirs, **ours} if theirs else ours:
        case, old = ours.get(name), theirs.get(name)
        # The base's tags count too, or dropping one would take a case out of the subset unseen.
        if plan.selection and name not in ids and not any(_tagged(each, tags) for each in (case, old)):
            plan.unselected.add(name)
            continue
        if case:
            plan.candidate[name] = Version(case, suite.fixtures.get(case.fixture or ""))
            info = describe(case, suite.tools)
            info.change = "added" if base and not old else "same"
        if base and old and (not case or name in edits):
            plan.base[name] = Version(old, base.fixtures.get(old.fixture or ""))
            if case:
                info.change, info.base = "edited", describe(old, base.tools)
            else:
                info = describe(old, base.tools)
                info.change = "removed"
        plan.cases.append(info)
    if not plan.candidate and not (ids and plan.base):
        cure = "use a tag that a case has under `metadata.tags`" if tags else "add a case that is not `live`"
        raise GateError(Problem(f"no case is selected by {plan.selection or 'the dataset'}", cure))
    return plan


def _tagged(case: Case | None, tags: Sequence[str]) -> bool:
    return case is not None and any(tag in tags for tag in case.metadata.tags or ())
