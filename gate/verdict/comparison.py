"""Takes graded trials, says which more it wants, and decides.

The decision depends only on which trials are held, never on the order in which they came.
"""

from collections.abc import Collection, Sequence
from datetime import date

from gate.model.base import Lane
from gate.model.comparison import CaseInfo, ChangedFile, SuiteChange, TrialRequest
from gate.model.decision import Decision, Finding
from gate.model.grades import Graded
from gate.model.judging import JudgeStatus
from gate.model.policy import Policy
from gate.model.text import counted
from gate.model.waivers import Waiver
from gate.verdict import figures, proof
from gate.verdict.account import check_account, untested_changes
from gate.verdict.budgets import check_budgets
from gate.verdict.cases import check_cases
from gate.verdict.gaps import check_model_was_reached, check_release, check_something_passed, check_telemetry
from gate.verdict.growth import check_growth
from gate.verdict.ledger import Ledger
from gate.verdict.limits import check_limits
from gate.verdict.lost import check_lost_trials
from gate.verdict.never import check_never
from gate.verdict.review import Review
from gate.verdict.success import check_success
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
        self._ledger = Ledger(cases, policy, trials, baseline, runnable, shard)
        self._review: Review | None = None  # of the trials held now, once the first rounds are complete

    def add(self, graded: Graded) -> bool:
        """False if it is no new trial of this run's cases."""
        self._review = None
        return self._ledger.add(graded)

    def wanted(self) -> list[TrialRequest]:
        """The next trials to run, with each case's sides next to each other. Empty once the verdict is settled."""
        if self._review is None:
            if missing := self._ledger.first_rounds():
                return missing
            self._review = self._apply_rules(complete=True)
        return [] if self._ledger.shard else self._ledger.extra_rounds(self._review.targets)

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
        ledger, reasons = self._ledger, list(errors)
        missing = self.wanted()
        review = self._review or self._apply_rules(complete=False)
        self._review = None  # the next lines add to it
        check_declared_changes(review, suite_changes)
        review.findings.update((finding.id, finding) for finding in earlier)
        if not ledger.shard:
            check_release(review, judge, open_reviews)
        if missing and not reasons:
            reasons.append(f"The run ended while the verdict still needed {counted(len(missing), 'trial')}.")
        if not ledger.cases and not ledger.shard and not reasons:
            reasons.append("There are no cases.")
        if not ledger.shard and not missing:
            check_account(review)

        cases = ledger.cases
        candidate = figures.SideSummary(cases, "candidate")
        baseline = figures.SideSummary(cases, "baseline") if ledger.has_baseline else None
        drop = proof.detectable_drop(review) if baseline else None
        budgets = sorted({budget for record in cases for budget in record.info.budgets.items()})
        decision = Decision(
            verdict="partial" if ledger.shard else "pass",
            errors=reasons,
            findings=[*review.findings.values(), *untested_changes(changed_files)],
            pairs=figures.count_pairs(cases) if baseline else None,
            candidate=candidate.figures(cases),
            baseline=baseline.figures(cases) if baseline else None,
            cases=[figures.case_result(record) for record in cases],
            slices=figures.slice_figures(ledger, candidate, baseline),
            limits=review.limits,
            budgets={name: [value for each, value in budgets if each == name] for name in dict(budgets)},
            path_changes=figures.path_changes(cases) if baseline else [],
            proves=proof.proves(review, candidate, drop),
            not_judged=proof.not_judged(candidate),
            notes=proof.notes(review, candidate, drop, open_reviews),
        )
        return apply_waivers(decision, waivers, ledger.policy, today)

    def _apply_rules(self, *, complete: bool) -> Review:
        """Rules for the whole suite wait for the first rounds, and for doubts about single cases, which cost less."""
        review = Review(self._ledger, self._waived)
        check_never(review)
        check_cases(review)
        check_budgets(review)
        check_changed_cases(review)
        check_lost_trials(review)
        check_telemetry(review)
        if complete and not self._ledger.shard:
            check_model_was_reached(review, self._empty_keys)
        if complete and not review.targets and not self._ledger.shard:
            if self._ledger.has_baseline:
                check_success(review)
                check_growth(review)
                check_changed_suite(review)
            check_limits(review)
            check_something_passed(review)
        return review
