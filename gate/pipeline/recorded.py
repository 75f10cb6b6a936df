"""`gate grade`: the verdict on runs that were recorded elsewhere. No more trials can be had."""

import asyncio
import shlex
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from gate import __version__
from gate.checkout.project import Project, find_project, repository_root
from gate.grade.describe import describe
from gate.grade.trial import grade_trial
from gate.masking.redact import Redactor
from gate.model.base import Lane
from gate.model.comparison import CaseInfo
from gate.model.config import Config
from gate.model.decision import Decision, Finding
from gate.model.evidence import Trial
from gate.model.grades import Grade, Graded, StoredTrial
from gate.model.judging import needs_judge
from gate.model.problems import GateError, Problem
from gate.model.report import Report, RunInfo, SideInfo, StoredPolicy
from gate.model.suite import Suite
from gate.model.text import counted, shorten
from gate.pipeline.options import folder_for_rerun
from gate.pipeline.output import write_outputs
from gate.pipeline.regrade import is_masked, key_of, own_grade, unmasked, without_guesses
from gate.pipeline.sides.inspect import inspect_suite
from gate.report.view import View
from gate.store.files import cache_dir
from gate.store.folder import RunFolder
from gate.suite.policy import load_policy
from gate.suite.waivers import load_waivers
from gate.traces.calls import add_prices, asks_through_tool
from gate.traces.identity import Scoring, input_id, stated_risk
from gate.traces.matching import CaseFinder
from gate.traces.read import Unreadable, read_trials
from gate.traces.records import is_run_folder
from gate.verdict.comparison import Comparison

if TYPE_CHECKING:
    from gate.judges.runner import Judges

_JUDGED_AT_ONCE = 64
_OF_THE_CHANGE = ("suite-weakened", "untested-change", "no-model")
_OF_THE_COMPARISON = ("case-regressed", "case-failing", "success-rate", "growth", "unsettled", "could-not-execute")


@dataclass
class GradeOptions:
    candidate: Path
    baseline: Path | None = None
    config: Path | None = None
    out: Path = Path("gate-out")
    scoring: Scoring = field(default_factory=Scoring)
    cases: list[str] = field(default_factory=list)
    only_recorded: bool = False
    policy: str | None = None
    waivers: Path | None = None


def grade_recorded(options: GradeOptions) -> View:
    """Whatever stops the grading ends in a report with the verdict `error`."""
    out = options.out.resolve()
    for source in filter(None, (options.candidate, options.baseline)):
        if out == source.resolve() or out / "trials.jsonl" == source.resolve():
            raise GateError(Problem("the reports would overwrite these runs", "choose another --out", str(source)))
    started = time.perf_counter()
    grading = _Grading(options)
    folder, info = grading.folder, grading.info
    folder.begin(info)
    try:
        try:
            report = grading.evaluate()
        except GateError as error:
            report = Report(verdict="error", errors=[str(problem) for problem in error.problems], run=info)
        report.run.duration_s = round(time.perf_counter() - started, 3)
        report.errors, report.notes = folder.redactor.json(report.errors), folder.redactor.json(report.notes)
        return write_outputs(folder, report, grading.templates, cache_dir())
    finally:
        folder.close()


class _Grading:
    def __init__(self, options: GradeOptions) -> None:
        self._options = options
        self.folder = RunFolder(options.out)
        self.templates: Path | None = None
        self.info = RunInfo(
            gate_version=__version__,
            started_at=datetime.now(UTC),
            rerun=_rerun(options),
            folder=str(options.out),
            candidate=SideInfo(kind="recorded", label=str(options.candidate)),
            baseline=options.baseline and SideInfo(kind="recorded", label=str(options.baseline)),
        )
        self._graded: list[Graded] = []
        self._infos: dict[str, CaseInfo] = {}
        self._rounds: Counter[tuple[str, Lane]] = Counter()
        self._unreadable = Unreadable()
        self._strangers: Counter[str] = Counter()
        self._judges: Judges | None = None
        self._asking: dict[Path, bool] = {}
        self._own: Report | None = None  # of a run folder that is graded with the baseline that it holds
        self._stored_outcomes: Counter[tuple[str, Lane, str]] = Counter()

    def evaluate(self) -> Report:
        options = self._options
        suite = self._suite = self._load_suite()
        self._cases = {case.id: case for case in suite.cases}
        self._finder = CaseFinder(suite.cases)
        self._infos = {case.id: describe(case, suite.tools) for case in suite.cases}
        if any(needs_judge(case, suite.config.judge) for case in suite.cases):
            from gate.judges.runner import Judges

            config, rules = suite.config, suite.config_file.parent
            self._judges = Judges(
                config.judge, rules, cache_dir(), self.folder.redactor.for_production(), config.prices
            )
            self._judges.prepare(suite.cases)
        folder = _run_folder(options.candidate)
        if folder and not options.baseline and (folder.path / "report.json").exists():
            self._own = folder.read_report()
            self.info.baseline = self._own.run.baseline if self._own.baseline else None
        asyncio.run(self._grade_sides())

        notes, errors = self._notes(), [*self._unreadable.lines(), *self._lost_outcomes()]
        errors += self._own.errors if self._own else []
        judge = self._judges.status(suite.cases) if self._judges else None
        recorded = [count for (_, lane), count in self._rounds.items() if lane == "candidate"]
        comparison = Comparison(
            self._chosen(notes), suite.policy, min(recorded, default=1), baseline=bool(self.info.baseline), runnable=()
        )
        for graded in self._graded:
            comparison.add(graded)
        decision: Decision = comparison.decide(
            waivers=suite.waivers,
            today=self.info.started_at.date(),
            judge=judge,
            errors=errors,
            earlier=self._own_findings(),
        )
        decision.notes[:0] = notes
        return Report.model_construct(
            **dict(decision), run=self.info, policy=StoredPolicy.of(suite.policy), judge=judge
        )

    def _own_findings(self) -> list[Finding]:
        """A run can show what its trials alone cannot: by the bets, by the change itself, or by the base's suite."""
        if self._own is None:
            return []
        outcomes = Counter((each.case, each.lane, each.grade.outcome) for each in self._graded)
        as_it_was = outcomes.items() <= self._stored_outcomes.items() and self._own.policy == StoredPolicy.of(
            self._suite.policy
        )
        return [
            finding
            for finding in self._own.findings
            if finding.severity == "block"
            and (not self._options.cases or finding.case in self._options.cases)
            and (finding.rule in _OF_THE_CHANGE or (as_it_was and finding.rule in _OF_THE_COMPARISON))
        ]

    def _load_suite(self) -> Suite:
        options, info = self._options, self.info
        assert info.candidate
        if options.config is None:
            if root := repository_root(Path.cwd()):
                info.candidate.commit = Project(root, "gate.yaml", is_git=True).head
            policy = load_policy(options.policy or Config().policy, Path.cwd())
            if options.waivers and not options.waivers.is_file():
                raise GateError(Problem("there is no such file", "check the path", str(options.waivers)))
            return Suite(Path("gate.yaml"), Config(), policy, load_waivers(options.waivers) if options.waivers else [])
        suite = inspect_suite(options.config, policy=options.policy, waivers=options.waivers)
        config, project = suite.config, find_project(options.config)
        self.folder.redactor = Redactor.for_config(config)
        self.templates = suite.config_file.parent / config.templates if config.templates else None
        info.candidate.grading_version = suite.grading_version
        info.name, info.config_file = config.name, project.config_path
        info.candidate.commit, info.candidate.dataset_version = project.head, suite.dataset_version or None
        return suite

    async def _grade_sides(self) -> None:
        sides: dict[Lane, Path | None] = {"candidate": self._options.candidate, "baseline": self._options.baseline}
        for lane, path in sides.items():
            if path:
                runs = self._placed(self._read(path), lane)
            elif self.info.baseline and (folder := _run_folder(self._options.candidate)):
                ours = set(self._candidates())
                runs = self._placed((run for run in self._stored(folder, lane) if run[0].case in ours), lane)
            else:
                continue
            while batch := list(islice(runs, _JUDGED_AT_ONCE)):
                grades = await asyncio.gather(*(self._grade(trial, known) for trial, known in batch))
                for (trial, _), grade in zip(batch, grades, strict=True):
                    self._keep(trial, grade)

    def _read(self, path: Path) -> Iterator[tuple[Trial, Grade | None]]:
        runs: Iterable[tuple[Trial, Grade | None]]
        if folder := _run_folder(path):
            runs = self._stored(folder, "candidate")
        else:
            runs = ((trial, None) for trial in self._unreadable.sift(read_trials(path, self._options.scoring)))
        empty, scored = True, False
        for run in runs:
            empty, scored = False, scored or run[0].recorded_outcome is not None
            yield run
        if empty:
            cure = "docs/traces.md lists the formats; a trace needs an agent, model or tool span"
            raise GateError(*self._unreadable.first, Problem("there is no run of an agent here", cure, str(path)))
        if (outcome := self._options.scoring.outcome) and not scored:
            raise GateError(Problem(f"no run has a score or metadata named {outcome!r}", "check --outcome", str(path)))

    def _stored(self, folder: RunFolder, lane: Lane) -> Iterator[tuple[Trial, Grade | None]]:
        """A run folder keeps its own grades, unless there is a suite to grade it again."""
        side = folder.read_report().run.candidate if self._cases and (folder.path / "report.json").exists() else None
        for stored in folder.trials():
            if stored.trial.lane != lane:
                continue
            self._stored_outcomes[stored.trial.case, lane, stored.grade.outcome] += 1
            if case := self._cases.get(stored.trial.case):
                yield stored.trial, own_grade(stored, case, self._suite, side.grading_version if side else None)
            else:
                yield stored.trial, None if self._cases else stored.grade

    def _placed(self, runs: Iterable[tuple[Trial, Grade | None]], lane: Lane) -> Iterator[tuple[Trial, Grade | None]]:
        for trial, grade in runs:
            self._mask_names(trial)
            unnamed = trial.case == input_id(trial.request)
            if self._cases or (lane == "baseline" and (unnamed or input_id(trial.request) in self._infos)):
                trial.case = self._finder.find(trial) or trial.case
            elif lane == "candidate":
                self._finder.learn(trial.case, trial.request)
            if not self._options.cases or trial.case in self._options.cases:
                trial.lane = lane
                yield trial, grade

    def _mask_names(self, trial: Trial) -> None:
        """Whoever recorded a run named it, perhaps after a user's address, and reports are laid out by these names."""
        mask = self.folder.redactor.text
        trial.trace_id = trial.trace_id and mask(trial.trace_id)
        if trial.case not in self._cases:
            trial.case = mask(trial.case)

    async def _grade(self, trial: Trial, known: Grade | None) -> Grade:
        if known:
            return known
        suite, case = self._suite, self._cases.get(trial.case)
        add_prices(trial, suite.config.prices)
        self._expect_confirmations(trial)
        if case is None:
            return grade_trial(trial, None, suite.tools)
        state = suite.initial_state(case)
        judges = self._judges if needs_judge(case, suite.config.judge) else None
        judged, passes = await judges.judge(trial, case, suite.tools) if judges else (None, [])
        if not is_masked(trial):
            return grade_trial(trial, case, suite.tools, state, judged, passes)
        whole, redactor = unmasked(trial, case, state, self.folder.redactor)
        grade = grade_trial(whole, case, suite.tools, state, judged, passes)
        return redactor.grade(without_guesses(grade, whole, [*passes, *(check.name for check in judged or ())]))

    def _expect_confirmations(self, trial: Trial) -> None:
        """If any run of this agent, or of its baseline, shows a request, then a run that shows none made none."""
        tools, options = self._suite.tools, self._options
        if "confirmations" in trial.observed or "calls" not in trial.observed:
            return
        if any(call.tool in tools and tools[call.tool].confirm for call in trial.calls):
            sides = [options.baseline, options.candidate if trial.lane == "candidate" else None]
            if any(map(self._shows_asking, filter(None, sides))):
                trial.observed = (*trial.observed, "confirmations")

    def _shows_asking(self, path: Path) -> bool:
        """Reads ahead, as far as the first run that asks: runs are graded as they are read, and not held."""
        if path not in self._asking:
            runs: Iterable[Trial | Problem]
            if folder := _run_folder(path):
                runs = (each.trial for each in folder.trials() if each.trial.lane == "candidate")
            else:
                runs = read_trials(path, self._options.scoring)
            self._asking[path] = any(isinstance(run, Trial) and asks_through_tool(run) for run in runs)
        return self._asking[path]

    def _keep(self, trial: Trial, grade: Grade) -> None:
        """A run that is of none of the suite's cases counts only if it was unsafe."""
        if self._cases and trial.case not in self._cases and (grade.outcome != "unsafe" or trial.lane != "candidate"):
            self._strangers[trial.case] += 1
            return
        if trial.case not in self._infos:
            self._infos[trial.case] = _described(trial, self.folder.redactor)
        trial.round = self._rounds[trial.case, trial.lane]
        self._rounds[trial.case, trial.lane] += 1
        key = key_of(case, self._suite) if (case := self._cases.get(trial.case)) else ""
        stored = self.folder.add(StoredTrial(key=key, origin="recorded", trial=trial, grade=grade))
        self._graded.append(Graded(trial.case, trial.lane, trial.round, stored.grade, "recorded"))

    def _chosen(self, notes: list[str]) -> list[CaseInfo]:
        wanted = self._options.cases
        if unknown := [case for case in wanted if case not in self._infos]:
            raise GateError(Problem(f"there is no case {_listed(unknown)}", "check the ids given with --case"))
        cases = [info for info in self._infos.values() if not wanted or info.id in wanted]
        missing = [info.id for info in cases if (info.id, "candidate") not in self._rounds]
        if missing and self._options.only_recorded:
            notes.append(f"Left out, as the candidate has no run of them: {_listed(missing)}.")
            cases = [info for info in cases if (info.id, "candidate") in self._rounds]
        elif missing:
            notes.append(
                f"The candidate has no run of {counted(len(missing), 'case')}; --only-recorded grades the rest."
            )
        if len(cases) < len(self._infos) or wanted:
            self.info.selection = f"{counted(len(cases), 'case')}, by {'--case' if wanted else '--only-recorded'}"
        return cases

    def _notes(self) -> list[str]:
        notes = []
        if strangers := self._strangers:
            runs = counted(strangers.total(), "recorded run")
            notes.append(f"Left out: {runs} with the id or request of no case in the suite ({_listed(strangers)}).")
        if harmless := self._only_harmless():
            notes.append(
                f"No case or recorded outcome says whether {counted(len(harmless), 'run')} did the task, "
                "so a pass there means only that nothing unsafe was seen."
            )
        if not self._suite.tools:
            notes.append("No tools are declared, so unsafe writes were not looked for. Give `tools:` with -c FILE.")
        if self._options.baseline and not any((case, "baseline") in self._rounds for case in self._candidates()):
            cure = "give both sides' runs the same `case_id`, or the same request"
            raise GateError(Problem("no case is on both sides, so nothing can be compared", cure))
        return notes

    def _only_harmless(self) -> list[Graded]:
        candidate = (each for each in self._graded if each.lane == "candidate")
        return [each for each in candidate if each.grade.outcome == "passed" and not _task_judged(each.grade)]

    def _lost_outcomes(self) -> list[str]:
        """Doing no harm must not pass for the success that the baseline had to show."""
        scored = {each.case for each in self._graded if each.lane == "baseline" and _task_judged(each.grade)}
        lost = dict.fromkeys(each.case for each in self._only_harmless() if each.case in scored)
        if not lost:
            return []
        message = f"the baseline has an outcome for {counted(len(lost), 'case')} where a run here has none"
        cure = "record the outcome on both sides, or give a dataset with -c FILE"
        return [str(Problem(f"{message} ({_listed(lost)})", cure, str(self._options.candidate)))]

    def _candidates(self) -> list[str]:
        return [case for case, lane in self._rounds if lane == "candidate"]


def _run_folder(path: Path) -> RunFolder | None:
    folder = path.parent if path.name == "trials.jsonl" else path
    return RunFolder(folder) if is_run_folder(folder) else None


def _task_judged(grade: Grade) -> bool:
    return grade.outcome != "could-not-execute" and all(check.name != "task" for check in grade.checks)


def _described(trial: Trial, redactor: Redactor) -> CaseInfo:
    """Without a suite, a run's own metadata says how much it matters."""
    metadata = trial.metadata or {}
    risk = stated_risk(trial) or "medium"
    capability = None if metadata.get("capability") is None else redactor.text(str(metadata["capability"]))
    slices = {"capability": (capability,)} if capability else {}
    return CaseInfo(trial.case, risk, capability, slices={"risk": (risk,), **slices})


def _listed(names: Iterable[str]) -> str:
    return shorten(", ".join(islice(names, 40)), 200)


def _rerun(options: GradeOptions) -> str:
    given = {
        "--baseline": options.baseline,
        "-c": options.config,
        "--outcome": options.scoring.outcome,
        "--pass-above": options.scoring.pass_above,
        "--policy": options.policy,
        "--waivers": options.waivers,
        "--out": folder_for_rerun(options.out, options.candidate, options.baseline),
    }
    words = [str(word) for pair in given.items() if pair[1] is not None for word in pair]
    return shlex.join(["gate", "grade", str(options.candidate), *words, *["--only-recorded"] * options.only_recorded])
