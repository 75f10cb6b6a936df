"""Takes graded trials, says which more it wants, and decides.

The decision depends only on which trials are held, never on the order in which they came.
"""

from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from datetime import date

from gate.model.base import Lane
from gate.model.comparison import CaseInfo, ChangedFile, SuiteChange, TrialRequest
from gate.model.decision import Decision, Finding
from gate.model.grades import Graded
from gate.model.judging import JudgeStatus
from gate.model.policy import Policy
from gate.model.text import counted
from gate.model.waivers import Waiver
from gate.verdict import caveats, figures
from gate.verdict.account import check_account, untested_changes
from gate.verdict.assessment import Assessment
from gate.verdict.budgets import check_budgets
from gate.verdict.cases import check_cases
from gate.verdict.gaps import check_model_was_reached, check_release, check_something_passed, check_telemetry
from gate.verdict.growth import check_growth
from gate.verdict.limits import check_limits
from gate.verdict.lost import check_lost_trials
from gate.verdict.never import check_never
from gate.verdict.success import check_success
from gate.verdict.trial_set import TrialSet
from gate.verdict.waivers import apply_waivers
from gate.verdict.weakened import check_changed_cases, check_changed_suite, check_declared_changes


class Comparison:
    def __init__(
        self,
        cases: list[CaseInfo],
        policy: Policy,
        trials: int,
        *,
        baseline: bool,
        runnable: Collection[Lane],
        shard: tuple[int, int] | None = None,
        waived: Collection[str] = (),
        empty_keys: Sequence[str] = (),
    ) -> None:
        """Only `runnable` lanes are ever asked for. `shard` is (I, N), with I counted from 1.

        `waived` holds what the waivers in force name, and `empty_keys` the agent's keys that have no value.
        """
        self._waived, self._empty_keys = waived, empty_keys
        self._trial_set = TrialSet(cases, policy, trials, baseline, runnable, shard)
        self._assessment: Assessment | None = None  # of the trials held now, once the first rounds are complete

    def add(self, graded: Graded) -> bool:
        """False if it is no new trial of this run's cases."""
        self._assessment = None
        return self._trial_set.add(graded)

    def wanted(self) -> list[TrialRequest]:
        """The next trials to run, with each case's sides next to each other. Empty once the verdict is settled."""
        if self._assessment is None:
            if missing := self._trial_set.first_rounds():
                return missing
            self._assessment = self._apply_rules(complete=True)
        return [] if self._trial_set.shard else self._trial_set.extra_rounds(self._assessment.targets)

    def decide(
        self,
        *,
        waivers: Sequence[Waiver] = (),
        today: date,
        suite_changes: Sequence[SuiteChange] = (),
        changed_files: Sequence[ChangedFile] = (),
        judge: JudgeStatus | None = None,
        open_reviews: int | None = None,
        errors: Sequence[str] = (),
        earlier: Sequence[Finding] = (),
    ) -> Decision:
        """`errors` say why the run was cut short. It then never passes, but what it has already shown still blocks.

        `earlier` are findings of the run that made these trials, which still hold.
        """
        trial_set, reasons = self._trial_set, list(errors)
        missing = self.wanted()
        assessment = self._assessment or self._apply_rules(complete=False)
        self._assessment = None  # the next lines add to it
        check_declared_changes(assessment, suite_changes)
        assessment.findings.update((finding.id, finding) for finding in earlier)
        if not trial_set.shard:
            check_release(assessment, judge, open_reviews)
        if missing and not reasons:
            reasons.append(f"The run ended while the verdict still needed {counted(len(missing), 'trial')}.")
        if not trial_set.cases and not trial_set.shard and not reasons:
            reasons.append("There are no cases.")
        if not trial_set.shard and not missing:
            check_account(assessment)

        cases = trial_set.cases
        candidate = figures.SideSummary(cases, "candidate")
        baseline = figures.SideSummary(cases, "baseline") if trial_set.has_baseline else None
        drop = caveats.detectable_drop(assessment) if baseline else None
        budgets = sorted({budget for record in cases for budget in record.info.budgets.items()})
        decision = Decision(
            verdict="partial" if trial_set.shard else "pass",
            errors=reasons,
            findings=[*assessment.findings.values(), *untested_changes(changed_files)],
            pairs=figures.count_pairs(cases) if baseline else None,
            candidate=candidate.figures(cases),
            baseline=baseline.figures(cases) if baseline else None,
            cases=[figures.case_result(record) for record in cases],
            slices=figures.slice_figures(trial_set, candidate, baseline),
            limits=assessment.limits,
            budgets={name: [value for each, value in budgets if each == name] for name in dict(budgets)},
            path_changes=figures.path_changes(cases) if baseline else [],
            proves=caveats.proves(assessment, candidate, drop),
            not_judged=caveats.not_judged(candidate),
            notes=caveats.notes(assessment, candidate, drop, open_reviews),
        )
        return apply_waivers(decision, waivers, trial_set.policy, today)

    def _apply_rules(self, *, complete: bool) -> Assessment:
        """Rules for the whole suite wait for the first rounds, and for doubts about single cases, which cost less."""
        assessment = Assessment(self._trial_set, self._waived)
        check_never(assessment)
        check_cases(assessment)
        check_budgets(assessment)
        check_changed_cases(assessment)
        check_lost_trials(assessment)
        check_telemetry(assessment)
        if complete and not self._trial_set.shard:
            check_model_was_reached(assessment, self._empty_keys)
        if complete and not assessment.targets and not self._trial_set.shard:
            if self._trial_set.has_baseline:
                check_success(assessment)
                check_growth(assessment)
                check_changed_suite(assessment)
            check_limits(assessment)
            check_something_passed(assessment)
        return assessment


RunBatch = Callable[[list[TrialRequest]], Awaitable[Iterable[Graded]]]


async def settle(comparison: Comparison, run_batch: RunBatch) -> None:
    """A batch that brings no new trial ends the loop, and the comparison then gives no pass."""
    while requests := comparison.wanted():
        news = [comparison.add(graded) for graded in await run_batch(requests)]
        if not any(news):
            return
