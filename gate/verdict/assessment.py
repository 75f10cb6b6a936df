"""What the rules make of the trials so far: findings, and the trials that would settle a doubt."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Literal

from gate.grade.registry import is_never
from gate.model.base import Lane
from gate.model.comparison import ChangedFile, SuiteChange, TrialRequest
from gate.model.decision import Finding, LimitResult, TrialRef
from gate.model.grades import Check, Graded
from gate.model.judging import JudgeStatus
from gate.model.metrics import METRICS
from gate.model.policy import Severity
from gate.model.rules import Rule
from gate.model.text import counted
from gate.verdict.case_record import CaseRecord
from gate.verdict.failures import Failure, failed_checks
from gate.verdict.slices import CaseGroup, tested_slices
from gate.verdict.trial_set import Targets, TrialSet

# How the policy's false-block rate is shared out.
SUITE_SHARE, CASES_SHARE, SLICES_SHARE, GROWTH_SHARE = 0.47, 0.3, 0.08, 0.1
CHECKS_SHARE, BEHAVIOUR_SHARE, LOST_SHARE = 0.02, 0.01, 0.02
REPEATS_SHARE = 0.06  # out of the cases' share, where replies are shared

_WHERE = "in the base's policy, or in a file given as `--policy`."

Step = Callable[["Assessment"], None] | None


@dataclass(frozen=True, kw_only=True)
class RunRule(Rule):
    """A rule for a whole run. Each of its checks may make findings, and the first two may ask for more trials."""

    on_cases: Step = None  # after each batch of trials
    on_suite: Step = None  # once no single case is in doubt, since a whole round costs more
    on_shard: Step = None  # at the end, even of a shard or of a run that was cut short
    on_run: Step = None  # at the end of a whole run
    is_gap: bool = True  # of an "evidence" rule: it gives no verdict, and does not say that the change is bad
    excused_unless_enforced: bool = False  # of a gap: it is the agent's, so `enforce: false` lets it through


@dataclass
class RunFacts:
    """What is known of a run beside its trials."""

    suite_changes: Sequence[SuiteChange] = ()
    changed_files: Sequence[ChangedFile] = ()
    judge: JudgeStatus | None = None
    open_reviews: list[str] | None = None  # the ids of the critical traces that wait
    empty_keys: Sequence[str] = ()  # the agent's keys that have no value


class Assessment:
    def __init__(self, trial_set: TrialSet, waived: Collection[str] = ()) -> None:
        """`waived` holds what the waivers in force name."""
        self.trial_set, self.policy, self._waived = trial_set, trial_set.policy, waived
        self.cases, self.facts = trial_set.cases, RunFacts()
        self.findings: dict[str, Finding] = {}
        self.limits: list[LimitResult] = []
        self.targets: Targets = {}
        self.repeats: list[TrialRequest] = []  # free trials that are asked for
        self.explained: set[CaseRecord] = set()  # cases whose failures already have their finding
        self.in_doubt: set[CaseRecord] = set()  # cases that look worse, and have more trials on their way
        self._by_case: dict[CaseRecord, set[str]] = {}  # the rules that each has a finding of
        self.reported_as: dict[tuple[str, CaseRecord], str] = {}  # a broken rule whose finding is another rule's
        self.vouched: dict[CaseRecord, set[str]] = {}  # see `account`
        self.case_shares: dict[CaseRecord, float] | None = None  # see `screening`
        self.out_of_money = trial_set.affordable_trials() < 1
        self.stopped_by_cost = False

    @cached_property
    def suite(self) -> CaseGroup:
        return CaseGroup(self.cases)

    @cached_property
    def slices(self) -> list[tuple[CaseGroup, float]]:
        return tested_slices(self.trial_set.slices, self.suite)

    def ask(self, record: CaseRecord, lanes: tuple[Lane, ...], trials: int) -> bool:
        """Asks that each lane reach this many completed trials. False if no more can be had.

        With the baseline among the lanes, only trials that can be paired count, and the new ones get new rounds.
        """
        new, most = "baseline" in lanes, record.rules.most
        if new:  # a pair that got the same replies could show nothing, and costs only one run
            most += record.baseline.cached + min(2 * most, sum(each >= record.used for each in record.unmoved))
        trials = min(trials, most)
        missing = {lane: trials - len(record.in_line(lane) if new else record.side(lane).done) for lane in record.sides}
        short = [lane for lane in lanes if missing.get(lane, trials) > 0]
        if not short or not all(self.trial_set.can_run(record, lane) for lane in short):
            return False
        if self.out_of_money and trials > record.rules.first:
            self.stopped_by_cost = True
            return False
        if new and len(lanes) > 1:  # one run of an edited case's candidate serves both its versions
            short = [lane for lane in record.sides if self.trial_set.can_run(record, lane)]
        targets = self.targets.setdefault(record, {})
        for lane in short:
            asked, was_new = targets.get(lane, (0, False))
            targets[lane] = max(asked, missing[lane]), new or was_new
        return True

    def look(self, record: CaseRecord, lane: Lane = "candidate") -> bool:
        """Asks for one more of the candidate's trials, to hold against the history."""
        lanes = tuple(each for each in record.sides if each != "baseline" and self.trial_set.can_run(record, each))
        return lane in lanes and self.ask(record, lanes, len(record.side(lane).done) + 1)

    def ask_until(self, record: CaseRecord, trials: int) -> bool:
        """Asks for the candidate's trials a few at a time, since any one of them may end the doubt."""
        held = len(record.candidate.done)
        return self.ask(record, ("candidate",), min(trials, held + max(1, held // 2)))

    def vouch(self, record: CaseRecord, *names: str) -> None:
        """Says that these outcomes, checks or budgets of the case are no worse, or have their finding."""
        self.vouched.setdefault(record, set()).update(names)

    def finding_id(self, rule: str, record: CaseRecord) -> str:
        return f"{self.reported_as.get((rule, record), rule)}:{record.id}"

    def is_waived(self, rule: str, record: CaseRecord) -> bool:
        name = self.finding_id(rule, record)
        return name in self._waived or f"{name.partition(':')[0]}:*" in self._waived

    def blocks(self, rule: str, record: CaseRecord) -> bool:
        """Whether that finding is made and not waived, so that more trials of the case could change no verdict."""
        found = self.findings.get(self.finding_id(rule, record))
        return found is not None and found.blocking and not self.is_waived(rule, record)

    def blockers(self, record: CaseRecord) -> list[str]:
        rules = sorted(self._by_case.get(record, set()) - {"unsettled"}) if record in self.explained else ()
        return [f"{rule}:{record.id}" for rule in rules if self.blocks(rule, record)]

    def leave_unsettled(
        self,
        about: CaseRecord | str,
        doubt: str,
        trials: int,
        lane: Lane = "candidate",
        failure: Failure | None = None,
        *,
        trial: Graded | None = None,
        baseline_trial: Graded | None = None,
    ) -> None:
        """A serious doubt that no more trials can be had for. `trials` is about how many more would settle it."""
        message = f"{doubt} {self._how_to_settle(trials)}"
        if isinstance(about, str):
            self.find("unsettled", about, message, trial=trial, baseline_trial=baseline_trial)
        else:
            self.find_failure("unsettled", about, message, "block", False, lane, failure)
            self.explained.add(about)

    def _how_to_settle(self, trials: int) -> str:
        trial_set, more = self.trial_set, f"About {counted(trials, 'more trial')} would settle it"
        if not trial_set.runnable:
            return f"{more}: record more runs on both sides."
        if self.stopped_by_cost and (spending := trial_set.spending())[0]:
            extra, show = trials * spending[0], METRICS["cost"].show
            cap = ceil(100 * (spending[1] + extra)) / 100
            return f"{more}, for about {show(extra)}: set `max_cost_usd: {cap:g}` {_WHERE}"
        if trial_set.has_baseline and not trial_set.can_pair:
            return "The release's stored trials are too few: compare with its commit, as `--baseline COMMIT`."
        return f"{more}: raise `max_trials` from {self.policy.max_trials} {_WHERE}"

    def find(
        self,
        rule: str,
        about: CaseRecord | str,
        message: str,
        *,
        severity: Severity = "block",
        inherited: bool = False,
        trial: Graded | None = None,
        check: Check | None = None,
        baseline_trial: Graded | None = None,
        expected: str = "",
        actual: str = "",
        step: int | None = None,
        behind: Sequence[str] = (),
    ) -> None:
        """`about` is a case, or the name that follows the rule in the id. An id keeps its first blocking finding."""
        record = about if isinstance(about, CaseRecord) else None
        name = f"{rule}:{record.id}" if record else f"{rule}:{str(about).removeprefix(':')}".removesuffix(":")
        held = self.findings.get(name)
        if held and (severity == "warn" or (held.blocking and (behind or not held.behind))):
            return
        if record:
            self._by_case.setdefault(record, set()).add(rule)
        if record and trial and not baseline_trial:
            baseline_trial = _best_baseline_trial(record)
        origin: Literal["new", "inherited"] = "inherited" if inherited else "new"
        self.findings[name] = Finding(
            id=name,
            rule=rule,
            case=record.id if record else None,
            example=trial.case if trial and not record else None,
            risk=record.rules.risk if record else None,
            message=message,
            origin=origin,
            severity=severity,
            blocking=severity == "block",
            expected=check.expected if check else expected,
            actual=check.actual if check else actual,
            step=check.step if check else step,
            trial=_reference(trial),
            baseline_trial=_reference(baseline_trial),
            source=record.info.source if record else None,
            unsafe=bool(check and is_never(check.name)),
            behind=list(behind),
        )

    def find_failure(
        self,
        rule: str,
        record: CaseRecord,
        message: str,
        severity: Severity,
        inherited: bool,
        lane: Lane = "candidate",
        failure: Failure | None = None,
    ) -> None:
        """A finding that points to the case's first failed trial and its most telling check, or to that failure."""
        trials = sorted(record.side(lane).done, key=lambda trial: trial.grade.outcome != "incorrect")
        failures = (
            (each, check) for each in trials for check in failed_checks(each) if failure in (None, Failure.of(check))
        )
        trial, check = next(failures, (next((each for each in trials if not each.grade.passed), None), None))
        message = f"{message} First failure: {sentence(check.message)}" if check else message
        self.find(rule, record, message, severity=severity, inherited=inherited, trial=trial, check=check)


def sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!", "…")) else f"{text}."


def score(record: CaseRecord, lane: Lane) -> str:
    side = record.side(lane)
    return f"{side.passed} of {counted(len(side.done), 'trial')}"


def _best_baseline_trial(record: CaseRecord) -> Graded | None:
    return min(record.baseline.done, key=lambda trial: not trial.grade.passed, default=None)


def _reference(trial: Graded | None) -> TrialRef | None:
    return TrialRef(lane=trial.lane, round=trial.round) if trial else None
