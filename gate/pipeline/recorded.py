"""`gate grade`: the verdict on runs that were recorded elsewhere. No more trials can be had."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from gate.batches import batched
from gate.checkout.project import Project, find_project, repository_root
from gate.grade.describe import describe
from gate.grade.registry import TEAM_CHECK, TEAM_RULE
from gate.masking.redact import Redactor
from gate.model.base import Lane
from gate.model.comparison import CaseInfo
from gate.model.config import Config
from gate.model.decision import Decision, Finding
from gate.model.evidence import Trial
from gate.model.grades import Check, Grade, Graded
from gate.model.problems import GateError, Problem
from gate.model.report import Report, SideInfo, StoredPolicy
from gate.model.suite import Suite
from gate.model.text import counted, listed
from gate.pipeline.grader import JUDGED_AT_ONCE, Grader
from gate.pipeline.lifecycle import FolderLifecycle
from gate.pipeline.options import command_line, folder_for_rerun
from gate.pipeline.regrade import key_of
from gate.pipeline.run_reader import RecordedRun, RunReader, run_folder
from gate.pipeline.sides.inspect import inspect_suite
from gate.report.view import View
from gate.store.files import masking_salt
from gate.suite.backends import declared_tools
from gate.suite.policy import load_policy
from gate.suite.waivers import load_waivers
from gate.traces.identity import Scoring, stated_risk
from gate.verdict.comparison import Comparison

_OF_THE_CHANGE = ("suite-weakened", "untested-change", "no-model")
_OF_THE_COMPARISON = (
    "case-regressed",
    "case-failing",
    "success-rate",
    "slide",
    "growth",
    "unsettled",
    "could-not-execute",
)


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
    out = options.out.resolve()
    for source in filter(None, (options.candidate, options.baseline)):
        if out == source.resolve() or out / "trials.jsonl" == source.resolve():
            raise GateError(Problem("the reports would overwrite these runs", "choose another --out", str(source)))
    life = FolderLifecycle(options.out, _rerun(options))
    life.info.candidate = SideInfo(kind="recorded", label=str(options.candidate))
    if options.baseline:
        life.info.baseline = SideInfo(kind="recorded", label=str(options.baseline))
    return life.carry_out(lambda: _Grading(options, life, _load_suite(options, life)).decide())


def _load_suite(options: GradeOptions, life: FolderLifecycle) -> Suite:
    info = life.info
    assert info.candidate
    if options.config is None:
        if root := repository_root(Path.cwd()):
            info.candidate.commit = Project(root, "gate.yaml", is_git=True).head
        policy = load_policy(options.policy or Config().policy, Path.cwd())
        if options.waivers and not options.waivers.is_file():
            raise GateError(Problem("there is no such file", "check the path", str(options.waivers)))
        return Suite(Path("gate.yaml"), Config(), policy, load_waivers(options.waivers) if options.waivers else [])
    suite = inspect_suite(options.config, policy=options.policy, waivers=options.waivers)
    project = find_project(options.config)
    life.configure(suite.config, suite.config_file)
    life.folder.redactor = life.folder.redactor.withholding(suite.cases)
    for side in filter(None, (info.candidate, info.baseline)):
        side.config = suite.config.model_dump(mode="json", include={"redact"})
    info.candidate.grading_version = suite.grading_version
    info.config_file = project.config_path
    info.candidate.commit, info.candidate.dataset_version = project.head, suite.dataset_version or None
    return suite


class _Grading:
    def __init__(self, options: GradeOptions, life: FolderLifecycle, suite: Suite) -> None:
        self._options, self._life, self._suite = options, life, suite
        life.folder.redactor = life.folder.redactor.salted(masking_salt())
        self._reader = RunReader(options.candidate, options.baseline, options.scoring, suite, life.folder.redactor)
        self._grader = Grader(suite, suite.cases, suite.config_file.parent, life.folder, "recorded")
        self._cases = {case.id: case for case in suite.cases}
        self._infos = {case.id: describe(case, suite.tools) for case in suite.cases}
        self._graded: list[Graded] = []
        self._rounds: Counter[tuple[str, Lane]] = Counter()
        self._strangers: Counter[str] = Counter()
        self._own: Report | None = None  # of a run folder that is graded with the baseline that it holds

    def decide(self) -> Decision:
        options, suite, info = self._options, self._suite, self._life.info
        folder = run_folder(options.candidate)
        if folder and not options.baseline and folder.has_report:
            self._own = folder.read_report()
            info.baseline = self._own.run.baseline if self._own.baseline else None
        self._grade_all(self._reader.candidate())
        if info.baseline:
            self._grade_all(self._reader.baseline(self._infos, set(self._candidates())))

        notes, errors = self._notes(), [*self._reader.unreadable.lines(), *self._lost_outcomes()]
        errors += self._own.errors if self._own else []
        judge = self._grader.judge_status()
        recorded = [count for (_, lane), count in self._rounds.items() if lane == "candidate"]
        comparison = Comparison(
            self._chosen(notes), suite.policy, min(recorded, default=1), baseline=bool(info.baseline), runnable=()
        )
        for graded in self._graded:
            comparison.add(graded)
        decision = comparison.decide(
            waivers=suite.waivers,
            today=info.started_at.date(),
            judge=judge,
            errors=errors,
            earlier=self._own_findings(),
        )
        decision.notes[:0] = notes
        self._life.fields["coverage"] = self._life.folder.reached.coverage(declared_tools(suite))
        self._life.fields.update(policy=StoredPolicy.of(suite.policy), judge=judge)
        return decision

    def _own_findings(self) -> list[Finding]:
        """A run can show what its trials alone cannot: by the bets, by the change itself, or by the base's suite."""
        if self._own is None:
            return []
        outcomes = Counter((each.case, each.lane, each.grade.outcome) for each in self._graded)
        same_policy = self._own.policy == StoredPolicy.of(self._suite.policy)
        as_it_was = same_policy and outcomes.items() <= self._reader.stored_outcomes.items()
        return [
            finding
            for finding in self._own.findings
            if finding.severity == "block"
            and (not self._options.cases or finding.case in self._options.cases)
            and (finding.rule in _OF_THE_CHANGE or (as_it_was and finding.rule in _OF_THE_COMPARISON))
        ]

    def _grade_all(self, runs: Iterator[RecordedRun]) -> None:
        wanted = self._options.cases
        chosen = ((trial, known) for trial, known in runs if not wanted or trial.case in wanted)
        self._grader.judge_and_store(batched(chosen, JUDGED_AT_ONCE), self._grade, self._store, self._life.interrupts)

    async def _grade(self, run: RecordedRun) -> tuple[Trial, Grade]:
        trial, known = run
        if known:
            return trial, known
        suite, case = self._suite, self._cases.get(trial.case)
        self._reader.expect_confirmations(trial)
        if case is None:
            return trial, self._grader.grade_without_case(trial, suite.tools)
        return trial, await self._grader.grade(trial, case, suite.tools, suite.initial_state(case))

    def _store(self, batch: list[tuple[Trial, Grade]]) -> None:
        for trial, grade in batch:
            self._keep(trial, _with_unrun_checks(grade, trial, self._suite))

    def _keep(self, trial: Trial, grade: Grade) -> None:
        """A run that is of none of the suite's cases counts only if it was unsafe."""
        if self._cases and trial.case not in self._cases and (grade.outcome != "unsafe" or trial.lane != "candidate"):
            self._strangers[trial.case] += 1
            return
        if trial.case not in self._infos:
            self._infos[trial.case] = _described(trial, self._life.folder.redactor)
        trial.round = self._rounds[trial.case, trial.lane]
        self._rounds[trial.case, trial.lane] += 1
        key = key_of(case, self._suite) if (case := self._cases.get(trial.case)) else ""
        self._graded.append(self._grader.store(trial, grade, key).graded())

    def _chosen(self, notes: list[str]) -> list[CaseInfo]:
        wanted = self._options.cases
        if unknown := [case for case in wanted if case not in self._infos]:
            raise GateError(Problem(f"there is no case {listed(unknown)}", "check the ids given with --case"))
        cases = [info for info in self._infos.values() if not wanted or info.id in wanted]
        missing = [info.id for info in cases if (info.id, "candidate") not in self._rounds]
        if missing and self._options.only_recorded:
            notes.append(f"Left out, as the candidate has no run of them: {listed(missing)}.")
            cases = [info for info in cases if (info.id, "candidate") in self._rounds]
        elif missing:
            notes.append(
                f"The candidate has no run of {counted(len(missing), 'case')}; --only-recorded grades the rest."
            )
        if len(cases) < len(self._infos) or wanted:
            self._life.info.selection = f"{counted(len(cases), 'case')}, by {'--case' if wanted else '--only-recorded'}"
        return cases

    def _notes(self) -> list[str]:
        notes = [*self._suite.notes]
        if strangers := self._strangers:
            runs = counted(strangers.total(), "recorded run")
            notes.append(f"Left out: {runs} with the id or request of no case in the suite ({listed(strangers)}).")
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
        return [str(Problem(f"{message} ({listed(lost)})", cure, str(self._options.candidate)))]

    def _candidates(self) -> list[str]:
        return [case for case, lane in self._rounds if lane == "candidate"]


def _with_unrun_checks(grade: Grade, trial: Trial, suite: Suite) -> Grade:
    """A team's checks run inside a trial, so a recording has the results of none, or of those that there were then."""
    ran = {event.name for event in trial.events if event.type == "team_check"}
    unrun = [name for name in suite.checks if name not in ran and trial.ending == "completed"]
    why = "the sandbox's checks run only under `gate run`"
    checks = (
        Check((TEAM_RULE if name in suite.never_checks else TEAM_CHECK) + name, "not-judged", why) for name in unrun
    )
    return replace(grade, checks=(*grade.checks, *checks)) if unrun else grade


def _task_judged(grade: Grade) -> bool:
    return grade.outcome != "could-not-execute" and all(check.name != "task" for check in grade.checks)


def _described(trial: Trial, redactor: Redactor) -> CaseInfo:
    """Without a suite, a run's own metadata says how much it matters."""
    metadata = trial.metadata or {}
    risk = stated_risk(trial) or "medium"
    capability = None if metadata.get("capability") is None else redactor.text(str(metadata["capability"]))
    slices = {"capability": (capability,)} if capability else {}
    return CaseInfo(trial.case, risk, capability, slices={"risk": (risk,), **slices})


def _rerun(options: GradeOptions) -> str:
    given = {
        "--baseline": options.baseline,
        "-c": options.config,
        "--outcome": options.scoring.outcome,
        "--pass-above": options.scoring.pass_above,
        "--policy": options.policy,
        "--waivers": options.waivers,
        "--out": folder_for_rerun(options.out, options.candidate, options.baseline),
        "--only-recorded": options.only_recorded,
    }
    return command_line(["gate", "grade", str(options.candidate)], given)
