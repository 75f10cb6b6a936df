"""Every trial of a run, what they cost, and which more can be had."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import islice
from math import sqrt

from gate.model.base import RISKS, Lane, Risk
from gate.model.comparison import CaseInfo, Past, TrialRequest
from gate.model.grades import Graded
from gate.model.policy import Policy
from gate.verdict.case_record import NO_HISTORY, CaseRecord, CaseRules, LaneTrials, case_rules
from gate.verdict.failures import across_renames, overrun, result_of
from gate.verdict.history import MOST_ROUNDS, History
from gate.verdict.slices import CaseGroup, find_slices

# For each case and lane: how many more completed trials it should get, and whether in rounds never used before.
Targets = dict[CaseRecord, dict[Lane, tuple[int, bool]]]

USUAL_TRIALS = 2
_STEADY_CRITICAL_TRIALS = 7  # a case that has fallen to 70% passes as many in a row once in 12 times
_ROUNDS_ADDED = 2  # to the history, by one run

_STALE = 2.5  # standard errors
_SPARE_ATTEMPTS = 2


class TrialSet:
    def __init__(
        self,
        cases: Sequence[CaseInfo],
        policy: Policy,
        trials: int | None,
        baseline: bool,
        runnable: Collection[Lane],
        shard: tuple[int, int] | None,
        past: Past,
    ) -> None:
        self._may_choose_trials, self._past = trials is None, past
        trials = trials or USUAL_TRIALS

        @cache
        def rules(risk: Risk, capability: str | None) -> CaseRules:
            return case_rules(policy, trials, risk, capability)

        self.policy, self.trials, self.has_baseline, self.shard = policy, trials, baseline, shard
        self.runnable = frozenset(runnable)
        self.suite_size = len(cases)
        # Among many cases, bad luck strikes some one of them for longer. This counts from 128 cases.
        self.doublings = max(0, len(cases).bit_length() - 7)
        self.critical_cases = sum([rules(case.risk, case.capability).risk == "critical" for case in cases])
        if shard:
            mine = set(sorted(case.id for case in cases)[shard[0] - 1 :: shard[1]])
            cases = [case for case in cases if case.id in mine]
        self.records = {
            case.id: CaseRecord(case, rules(case.risk, case.capability), baseline, past.rounds_used) for case in cases
        }
        self._historian: Lane = "baseline" if baseline else "candidate"
        for case, rounds in past.on_record.items():
            if (record := self.records.get(case)) and self._historian in record.sides:
                record.history = History([each for each in rounds if each < past.rounds_used], self._historian)
        self._recalled, self.shares = False, False
        self._begun = 0  # cases whose first rounds `certain_of` has given
        self._unarranged: set[CaseRecord] = set()
        self.cases = [record for record in self.records.values() if record.info.change != "removed"]
        self.changed = [record for record in self.records.values() if "on-base" in record.sides]
        self.cache_set_aside = False

    @cached_property
    def slices(self) -> list[CaseGroup]:
        return find_slices(self.cases)

    @property
    def can_pair(self) -> bool:
        """Whether both sides can be run further. If not, each test gets a single look."""
        return self.has_baseline and self.runnable >= {"candidate", "baseline"}

    @cached_property
    def noisy(self) -> set[CaseRecord]:
        """The cases whose trials are seen to vary by chance."""
        return {record for record in self.records.values() if _is_noisy(record)}

    @property
    def is_steady(self) -> bool:
        return not self.noisy

    def rules_out_chance(self, trials: int) -> bool:
        """Whether a run with no noise speaks against it. One recorded trial a case could not have shown any."""
        return self.is_steady and (bool(self.runnable) or trials > 1)

    def add(self, trial: Graded) -> bool:
        record = self.records.get(trial.case)
        if record is None or trial.lane not in record.sides:
            return False
        self.__dict__.pop("noisy", None)
        self.__dict__.pop("_spare_attempts", None)
        self._unarranged.add(record)
        if record.info.renamed_parts and trial.grade.checks:
            trial = across_renames(trial, record.info.renamed_parts)
        if trial.grade.draw:
            self.shares = record.shares = True
        if trial.replies_of is None:
            return record.sides[trial.lane].add(trial)
        if record.history is NO_HISTORY:
            record.history = History((), self._historian)
        return record.history.add(trial)

    def arrange(self) -> None:
        while self._unarranged:
            self._unarranged.pop().arrange()

    def can_run(self, record: CaseRecord, lane: Lane) -> bool:
        side = record.sides.get(lane)
        return side is not None and lane in self.runnable and self._attempts_left(record, side) > 0

    def _attempts_left(self, record: CaseRecord, side: LaneTrials) -> int:
        return side.attempts_left(max(record.rules.first, self.trials) + self._spare_attempts)

    @cached_property
    def _spare_attempts(self) -> int:
        """Losses that are common are no bad luck, so more attempts would only cost more."""
        sides = [side for record in self.records.values() for side in record.sides.values()] if self.doublings else []
        are_rare = 10 * sum([len(side.done) for side in sides]) > 9 * sum([len(side.all) for side in sides])
        return _SPARE_ATTEMPTS + self.doublings * are_rare

    def history_rounds(self) -> list[TrialRequest]:
        """The free trials that make the history. The first rounds depend on it."""
        if self._recalled:
            return []
        records = self.records.values() if self._past.on_record and self._historian in self.runnable else ()
        if missing := _by_round(request for record in records for request in _unplayed(record, self._historian)):
            return missing
        self._recalled = True
        for record in records:
            self._choose_first_trials(record)
        return []

    def certain_of(self, case: str) -> list[TrialRequest]:
        """Trials that `first_rounds` will ask of a case with a history, however the trials under way turn out.

        Its free rounds may include one that is under way as a first round.
        """
        record = self.records[case]
        if missing := _unplayed(record, self._historian):
            return missing
        is_untried = not any(side.all for side in record.sides.values())
        if is_untried:
            self._choose_first_trials(record)
        self.arrange()
        if is_untried and record.history.trials:
            rounds: dict[int, list[TrialRequest]] = {}
            self._begun += 1
            self._ask_first_rounds(record, self._begun, rounds)
            return _in_order(rounds)
        # Until the baseline's own trial has ended, the history stands in for it, and the two may differ.
        return self._free_rounds([record]) if any(each.round in record.unmoved for each in record.baseline.done) else []

    def _choose_first_trials(self, record: CaseRecord) -> None:
        if self._may_choose_trials and record.is_known:
            record.rules = replace(record.rules, first=self._first_trials(record))
            self._unarranged.add(record)

    def _first_trials(self, record: CaseRecord) -> int:
        """For a case whose baseline is known. A rule that one bad trial decides, or a limit, loses none."""
        info, rules, history = record.info, record.rules, record.history.trials.values()
        if info.adversarial or info.rewritten or rules.must_pass:
            return rules.first
        if rules.risk == "critical" and sum(not each.grade.passed for each in history) <= 1:
            return max(rules.first, min(_STEADY_CRITICAL_TRIALS, self.policy.max_trials))
        fewest = case_rules(self.policy, 1, info.risk, info.capability).first
        return rules.first if info.writes or rules.limited else fewest

    def first_rounds(self) -> list[TrialRequest]:
        """What is missing of the trials that every case gets. The cap on dollars does not cut these."""
        missing = self.history_rounds()
        self.arrange()
        if missing:
            return missing
        rounds: dict[int, list[TrialRequest]] = {}
        for place, record in enumerate(self.records.values()):
            self._ask_first_rounds(record, place, rounds)
        return _in_order(rounds) or self._free_rounds(self.cases) or self._check_cache() or self._added_rounds()

    def _ask_first_rounds(self, record: CaseRecord, place: int, rounds: dict[int, list[TrialRequest]]) -> None:
        first = record.rules.first
        for lane, side in record.sides.items():
            if len(side.paired) < first and lane in self.runnable:
                self._request(record, lane, first - len(side.paired), rounds)
        if place % 2:
            _swap_sides(record, rounds)

    def _free_rounds(self, records: Sequence[CaseRecord]) -> list[TrialRequest]:
        """Unless the change reaches every trial, as a new prompt does, the candidate plays the whole history too."""
        if not self.shares or not self.can_pair or self.shard or not any(record.unmoved for record in records):
            return []
        return _by_round(
            request
            for record in records
            for request in _unplayed(record, "candidate")
            if request.round not in record.unmoved and request.round not in record.moved
        )

    def _added_rounds(self) -> list[TrialRequest]:
        """Rounds that the history lacks. First rounds that were not on record count among them."""
        requests = []
        for record in self.cases if self._past.grows and self.shares and not self.shard else ():
            played = record.history.played.values()
            on_record = {each.round for each in played if each.grade.draw and not each.grade.off_record}
            added = {each.round for each in record.candidate.all} - on_record
            lacking = sorted(set(range(MOST_ROUNDS)) - on_record - added) if on_record else []
            requests += [
                TrialRequest(record.id, "candidate", each) for each in lacking[: max(0, _ROUNDS_ADDED - len(added))]
            ]
        return _by_round(requests)[: int(max(0, min(len(requests), self.affordable_trials())))] if requests else []

    def _check_cache(self) -> list[TrialRequest]:
        """Old trials may have failed for a reason that is gone, such as a bad key, and so excuse nothing alone."""
        cached = [
            record
            for record in self.records.values()
            if record.baseline.cached and not record.baseline.retired and not record.is_unmoved
        ]
        if "baseline" not in self.runnable or not cached:
            return []
        if not self.cache_set_aside and _looks_stale(cached):
            self.cache_set_aside = True
            for record in cached:
                record.set_old_aside()
            return self.first_rounds()
        rounds: dict[int, list[TrialRequest]] = {}
        for record in filter(_cache_would_excuse, cached):
            self._request(
                record, "baseline", record.baseline.cached + 1 - len(record.baseline.paired), rounds, new=True
            )
        return _in_order(rounds)

    def extra_rounds(self, targets: Targets) -> list[TrialRequest]:
        """As many of the trials as the cap on dollars leaves room for, the riskiest cases first."""
        rounds: dict[int, list[TrialRequest]] = {}
        room = self.affordable_trials()
        ranked = sorted(targets, key=lambda record: (-RISKS.index(record.rules.risk), record.id))
        for place, record in enumerate(ranked):
            if room <= 0:
                break
            for lane in record.sides:
                trials, new = targets[record].get(lane, (0, False))
                room -= self._request(record, lane, trials, rounds, new=new)
            if place % 2:
                _swap_sides(record, rounds)
        return _in_order(rounds)

    def affordable_trials(self) -> float:
        """At the mean cost so far, were none of their replies on record."""
        cap = self.policy.max_cost_usd
        price, spent = self.spending() if cap is not None else (0, 0)
        return (cap - spent) / price if cap is not None and price else float("inf")

    def spending(self) -> tuple[float, float]:
        """The mean cost of this run's trials, and what it has paid in all.

        One that was only graded again, on the base's version of its case, is not counted.
        """
        costs, paid = [], []
        for record in self.records.values():
            ran = {trial.round: trial.grade.metrics.get("cost") for trial in record.candidate.all}
            for lane, side in record.sides.items():
                for trial in side.all:
                    cost = trial.grade.metrics.get("cost")
                    regraded = lane == "on-base" and ran.get(trial.round) == cost
                    if cost is not None and trial.origin in ("fresh", "resumed") and not regraded:
                        costs.append(cost)
                        paid.append(trial.grade.paid_usd if trial.grade.draw else cost)
        return (sum(sorted(costs)) / len(costs), sum(sorted(paid))) if costs else (0, 0)

    def _request(
        self, record: CaseRecord, lane: Lane, trials: int, rounds: dict[int, list[TrialRequest]], *, new: bool = False
    ) -> int:
        side = record.sides[lane]
        if side.all or side.retired:
            trials = max(0, min(trials, self._attempts_left(record, side)))
        is_plain = not (side.all or side.retired or record.shares or record.used)
        numbers = range(trials) if is_plain or not trials else islice(record.next_rounds(lane, new=new), trials)
        for turn, number in enumerate(numbers):
            rounds.setdefault(turn, []).append(TrialRequest(record.id, lane, number))
        return trials


def _unplayed(record: CaseRecord, lane: Lane) -> list[TrialRequest]:
    return [TrialRequest(record.id, lane, number, number) for number in record.history.unplayed(lane)]


def _is_noisy(record: CaseRecord) -> bool:
    """With one trial a side, a case that got better is the only sign of noise."""
    for trials in (*(side.latest for side in record.sides.values()), record.history.trials.values()):
        if len({(result_of(trial), frozenset(trial.grade.observations or ())) for trial in trials}) > 1:
            return True
    failed_before = not all(trial.grade.passed for trial in record.baseline.latest)
    return len(record.candidate.done) == 1 and record.candidate.passes and failed_before


def _looks_stale(records: Sequence[CaseRecord]) -> bool:
    """Whether the candidate's first rounds are far better than the cached ones, or none of these passed."""
    pairs = Counter(
        (old.grade.passed, new.grade.passed) for each in records for old, new in each.pairs()[: each.baseline.cached]
    )
    worse, better = pairs[True, False], pairs[False, True]
    return bool(better) and (not worse + pairs[True, True] or better - worse >= _STALE * sqrt(better + worse))


def _cache_would_excuse(record: CaseRecord) -> bool:
    def is_bad(trial: Graded) -> bool:
        return not trial.grade.passed or overrun(record.info, trial) is not None

    if record.unmoved and all(trial.round in record.unmoved for trial in record.candidate.done):
        return False  # the baseline has just done the same, on the same replies
    lanes = (record.candidate.done, record.side("on-base").done)
    if not any(ours and all(map(is_bad, ours)) for ours in lanes):
        return False
    if record.is_known:
        if 4 * len(record.unmoved) >= len(record.history.trials):
            return False  # the change leaves too many rounds alone to have broken the case
        return 2 * sum(map(is_bad, record.history.trials.values())) >= len(record.history.trials)
    return all(map(is_bad, record.baseline.paired))


def _swap_sides(record: CaseRecord, rounds: Mapping[int, list[TrialRequest]]) -> None:
    """Lets the baseline start first in every other case, so that going first favours neither side."""
    if len(record.sides) == 2:
        for requests in rounds.values():
            if len(requests) > 1 and requests[-2].case == record.id:
                requests[-2], requests[-1] = requests[-1], requests[-2]


def _by_round(requests: Iterable[TrialRequest]) -> list[TrialRequest]:
    """A round may have an import of its own."""
    return sorted(requests, key=lambda request: request.round)


def _in_order(rounds: Mapping[int, list[TrialRequest]]) -> list[TrialRequest]:
    return [request for requests in rounds.values() for request in requests]
