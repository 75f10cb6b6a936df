"""`gate run`, from options to a run folder."""

import os
import shlex
import time
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from gate import __version__
from gate.checkout.project import Project, find_project, repository_root
from gate.masking.redact import Redactor
from gate.model.decision import Decision, Finding
from gate.model.problems import GateError, Problem
from gate.model.report import Report, RunInfo, SideInfo, StoredPolicy
from gate.model.suite import Suite
from gate.pipeline.interrupts import Interrupts
from gate.pipeline.options import CountReviews, RunOptions, folder_for_rerun, is_same
from gate.pipeline.progress import Progress
from gate.pipeline.sides.baseline import base_layout, choose_baseline
from gate.pipeline.sides.layout import Layout
from gate.pipeline.sides.prepare import prepare
from gate.pipeline.sides.side import Workspace
from gate.pipeline.sides.uses import Uses
from gate.pipeline.trials.reuse import read_release
from gate.store.files import cache_dir
from gate.store.folder import RunFolder
from gate.suite.config import load_config
from gate.suite.load import load_suite
from gate.verdict.rules.account import decide_without_trials

if TYPE_CHECKING:
    from gate.report.view import View


def run_gate(options: RunOptions, progress: Progress, count_reviews: CountReviews | None = None) -> "View":
    """Whatever stops the run ends in a report with the verdict `error`."""
    if options.baseline and is_same(Path(options.baseline), options.out):
        raise GateError(Problem("--baseline and --out name one folder", "give this run its own --out"))
    if options.live:
        if options.baseline not in (None, "none") or options.resume or options.shard:
            raise GateError(Problem("--live cases are compared with nothing", "drop --baseline, --resume and --shard"))
        options = replace(options, baseline="none", cache=False)
    run = _Run(options, progress, count_reviews)
    with Interrupts() as interrupts, ExitStack() as cleanup:
        run.folder.begin(run.info, keep_trials=any(is_same(folder, options.out) for folder in options.resume))
        try:
            try:
                report = run.evaluate(interrupts, cleanup)
            except GateError as error:
                report = run.report(Decision(verdict="error", errors=[str(problem) for problem in error.problems]))
            except KeyboardInterrupt:
                report = run.report(Decision(verdict="error", errors=["The run was interrupted before any trial."]))
            finally:
                interrupts.disarm()
                progress.close()
            view = run.write(report)
        finally:
            run.folder.close()
    return run.upload(report) or view


class _Run:
    def __init__(self, options: RunOptions, progress: Progress, count_reviews: CountReviews | None) -> None:
        self._options, self._progress, self._count_reviews = options, progress, count_reviews
        self._started = time.perf_counter()
        self._notes: list[str] = []
        self._extras: dict[str, object] = {}
        self._suite: Suite | None = None
        self._templates: Path | None = None
        self.folder = RunFolder(options.out)
        self.info = RunInfo(
            gate_version=__version__,
            started_at=datetime.now(UTC),
            rerun=_rerun(options),
            folder=str(options.out),
            image=options.image or os.environ.get("GATE_IMAGE"),
            shard=options.shard and "{}/{}".format(*options.shard),
        )

    def evaluate(self, interrupts: Interrupts, cleanup: ExitStack) -> Report:
        options, info = self._options, self.info
        if not options.config.exists() and (removal := self._removal()):
            return removal
        project = find_project(options.config)
        info.config_file = project.config_path
        self._extras["links"] = {"source": _source_link(project, options.out)}
        layout = self._read_layout(project)
        choice = choose_baseline(project, options.baseline, self._notes)
        workspace = cleanup.enter_context(Workspace(project, [options.out, *options.resume], options.user))
        base = base_layout(workspace, choice.commit) if choice.commit else None
        if base:
            self.folder.redactor = Redactor.for_config(layout.config, base.config)
        chosen = options.cases or options.tags or options.policy
        changed = project.changed_files(choice.commit) if choice.commit else []
        uses = Uses(project, layout, changed, cache=options.cache)
        files = uses.before_trials(base, choice.commit, self._notes) if choice.commit and base and not chosen else None
        if files is not None and (decision := decide_without_trials(files, shard=bool(options.shard))):
            info.not_affected = True
            info.candidate = SideInfo(label="working tree", commit=project.head)
            info.baseline = SideInfo(label=choice.label, commit=choice.commit)
            return self.report(decision)

        self._progress.stage("Preparing both sides" if choice.commit else "Preparing the candidate")
        prepared = prepare(workspace, options, layout, choice, base, self._notes, _import_later_stages)
        suite = self._suite = prepared.suite
        self._notes += prepared.candidate.manifest.notes
        self._extras.update(policy=StoredPolicy.of(suite.policy), suite_changes=prepared.changes)
        info.selection = prepared.plan.selection
        info.candidate = prepared.candidate.info("working tree" if prepared.candidate.export.dirty else "HEAD")
        if prepared.baseline:
            info.baseline = prepared.baseline.info(choice.label)
        elif choice.release:
            info.baseline = read_release(choice.release, suite, prepared.plan, prepared.changes)

        from gate.pipeline.sides.changed_files import ChangedFiles
        from gate.pipeline.trials.schedule import Trials

        trials = Trials(prepared, options, self.folder, choice.release, self._progress)
        trials.reuse()
        errors = trials.run(interrupts)
        workspace.stop_workers()  # they wind down while the verdict and the reports are written
        changes = ChangedFiles(project, uses, prepared.candidate, prepared.base_side)
        decision = trials.decide([*errors, *changes.unguarded()], self._count_reviews, changes.standings)
        in_part = options.cases or options.tags or options.resume or options.live
        changes.remember(whole=decision.verdict == "pass" and not decision.errors and not in_part)
        if base and base.config.paths:
            info.used_files = changes.used_files(base)
        self._extras["judge"] = trials.judge
        return self.report(decision)

    def report(self, decision: Decision) -> Report:
        """Grades are masked as they are stored. All else that can quote the repository or its output is masked here."""
        redactor, info = self.folder.redactor, self.info
        info.duration_s = round(time.perf_counter() - self._started, 3)
        for side in filter(None, (info.candidate, info.baseline)):
            side.config = redactor.json(side.config)
        report = Report.model_construct(**{**dict(decision), **self._extras, "run": info})
        report.errors = redactor.json(report.errors)
        report.notes = redactor.json([*self._notes, *report.notes])
        for change in report.suite_changes:
            change.detail = redactor.text(change.detail)
        for finding in report.findings:
            if finding.rule == "suite-weakened":
                finding.message = redactor.text(finding.message)
        return report

    def write(self, report: Report) -> "View":
        from gate.pipeline.output import write_outputs

        return write_outputs(self.folder, report, self._templates, cache_dir())

    def upload(self, report: Report) -> "View | None":
        """Comes after the local report is whole, and cannot change the verdict."""
        settings = self._suite and self._suite.config.langsmith
        if not self._suite or not settings or not report.cases or report.verdict == "partial":
            return None
        from gate.langsmith.experiments import upload

        links, notes = upload(
            settings, report, self._suite.cases, self.folder.trials(), self.folder.redactor, self._suite.fixtures
        )
        report.links, report.notes = {**report.links, **links}, [*report.notes, *notes]
        return self.write(report)

    def _read_layout(self, project: Project) -> Layout:
        file = self._options.config
        try:
            config = load_config(file)
        except GateError:
            load_suite(file)  # raises too, and adds what is wrong in the other files
            raise
        self.info.name = config.name
        self.folder.redactor = Redactor.for_config(config)
        self._templates = file.parent / config.templates if config.templates else None
        if config.agent is None:
            raise GateError(Problem("`agent` is missing", "add `agent: {python: MODULE:FUNCTION}`", file.name))
        return Layout(project.config_path, config)

    def _removal(self) -> Report | None:
        """Deleting the gate is the plainest way to weaken it."""
        file = self._options.config.resolve()
        root = repository_root(file.parent)
        if root is None:
            return None
        project = Project(root, file.relative_to(root).as_posix(), is_git=True)
        try:
            commit = choose_baseline(project, self._options.baseline, []).commit
        except GateError:
            return None
        if commit is None or project.read(commit, project.config_path) is None:
            return None
        self.info.config_file = project.config_path
        self.info.candidate = SideInfo(label="HEAD", commit=project.head)
        self.info.baseline = SideInfo(label=self._options.baseline or "the default branch", commit=commit)
        message = (
            f"This change removes {project.config_path}. If it has moved, name its new place with -c or `config:`."
        )
        finding = Finding(id="suite-weakened", rule="suite-weakened", message=message)
        return self.report(Decision(verdict="partial" if self._options.shard else "fail", findings=[finding]))


def _import_later_stages() -> None:
    """A third of gate's start-up, put off until the workers are starting on another core."""
    import_module("gate.pipeline.sides.changed_files")
    import_module("gate.pipeline.trials.schedule")
    import_module("gate.pipeline.output")


def _rerun(options: RunOptions) -> str:
    given = {
        "-c": options.config if options.config != RunOptions.config else None,
        "--baseline": options.baseline,
        "--policy": options.policy,
        "--waivers": options.waivers,
        "--out": folder_for_rerun(options.out, options.baseline),
    }
    words = [str(word) for pair in given.items() if pair[1] for word in pair]
    return shlex.join(["gate", "run", *words, *["--live"] * options.live])


def _source_link(project: Project, out: Path) -> str:
    server, repository = os.environ.get("GITHUB_SERVER_URL"), os.environ.get("GITHUB_REPOSITORY")
    if server and repository and project.head:
        return f"{server}/{repository}/blob/{project.head}"
    return os.path.relpath(project.root, out.resolve())
