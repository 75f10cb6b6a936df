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
from gate.suite.changes.renames import with_id
from gate.suite.names import suggest

Edits = Mapping[str, Literal["added", "edited", "removed"]]

_SEEN_BY_AGENT = ("request", "context", "turns", "now", "user", "faults", "planted", "tools")


class Version(NamedTuple):
    case: Case
    fixture: Fixture | None
    key: str

    @classmethod
    def of(cls, case: Case, suite: Suite) -> "Version":
        fixture = suite.fixtures.get(case.fixture or "")
        return cls(case, fixture, _key(suite.digest_of(case), fixture))

    def key_under(self, name: str) -> str:
        """The key that this version had, if it went by that id."""
        return self.key if name == self.case.id else _key(case_digest(with_id(self.case, name)), self.fixture)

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
    renamed: dict[str, str] = field(default_factory=dict)  # a release's id to today's

    def version(self, case: str, lane: Lane) -> Version | None:
        if lane == "candidate":
            return self.candidate.get(case)
        return self.base.get(case) or (self.candidate.get(case) if lane == "baseline" else None)

    def hold_to(self, old: Case, base: Suite, info: CaseInfo) -> None:
        """Has an edited case judged on the base's version too."""
        self.base[info.id] = Version.of(old, base)
        info.change, info.base = "edited", describe(old, base.tools)
        info.rewritten = _text(self.candidate[info.id].case) != _text(old)


def make_plan(suite: Suite, base: Suite | None, edits: Edits, ids: Sequence[str], tags: Sequence[str]) -> Plan:
    ours = {case.id: case for case in suite.cases if not case.live}
    theirs = {case.id: case for case in base.cases if not case.live} if base else {}
    if live := [case.id for case in suite.cases if case.live and case.id in ids]:
        raise GateError(Problem(f"--case {live[0]}: it is a live case, which uses the real tools", "add --live"))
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
            plan.candidate[name] = Version.of(case, suite)
            info = describe(case, suite.tools)
            info.change = "added" if base and not old else "same"
            info.rewritten = info.change == "added"
        if base and old and not case:
            plan.base[name] = Version.of(old, base)
            info = describe(old, base.tools)
            info.change = "removed"
        elif base and old and name in edits:
            plan.hold_to(old, base, info)
        plan.cases.append(info)
    if not plan.candidate and not (ids and plan.base):
        cure = "use a tag that a case has under `metadata.tags`" if tags else "add a case that is not `live`"
        raise GateError(Problem(f"no case is selected by {plan.selection or 'the dataset'}", cure))
    return plan


def make_live_plan(suite: Suite, ids: Sequence[str], tags: Sequence[str]) -> Plan:
    agent = suite.config.agent
    if not (agent and ((agent.python and agent.patch) or any(tool.real for tool in suite.tools.values()))):
        cure = "declare them `real`, or name its own functions under `agent.patch`"
        raise GateError(Problem("--live: the agent has no real tools", cure))
    live = {case.id: case for case in suite.cases if case.live}
    if unknown := [name for name in ids if name not in live]:
        raise GateError(
            *(Problem(f"--case {name}: there is no such live case", suggest(name, live)) for name in unknown)
        )
    cases = [case for case in live.values() if not (ids or tags) or case.id in ids or _tagged(case, tags)]
    if not cases:
        raise GateError(Problem("--live: no case is selected", "give a case `live: true`"))
    for case in cases:
        if case.expected.state or case.faults or case.planted or case.tools:
            message = f"the live case {case.id} has `state`, `faults`, `planted` or `tools`, which need the sandbox"
            raise GateError(Problem(message, "expect calls or an answer"))
    versions = {case.id: Version.of(case, suite) for case in cases}
    return Plan([describe(case, suite.tools) for case in cases], versions, selection="--live")


def _text(case: Case) -> object:
    """What it asks and expects. Its labels are no part of that."""
    return case.model_dump(exclude={"id", "source", "metadata", "fixture", "known_failing"})


def _key(case: str, fixture: Fixture | None) -> str:
    return digest(case, fixture.digest if fixture else "")


def _tagged(case: Case | None, tags: Sequence[str]) -> bool:
    return case is not None and any(tag in tags for tag in case.metadata.tags or ())
