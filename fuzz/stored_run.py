"""Fuzzes a run folder, which a pull request may have written: it is refused, or can be decided again and rendered.

python fuzz/stored_run.py -max_total_time=60        # needs atheris
"""

import io
import json
import sys
import tempfile
from contextlib import redirect_stdout
from datetime import timedelta
from pathlib import Path
from typing import get_args
from xml.etree import ElementTree

import atheris
from damage import damaged, json_lines, spliced

sys.path.insert(0, str(Path(__file__).parent.parent))

with atheris.instrument_imports(include=["gate.store", "gate.report", "gate.verdict.waivers", "gate.publish.comment"]):
    from gate.grade.describe import describe
    from gate.grade.trial import grade_trial
    from gate.model.decision import Verdict
    from gate.model.grades import StoredTrial
    from gate.model.metrics import METRICS
    from gate.model.policy import Policy
    from gate.model.problems import GateError
    from gate.model.report import Report, StoredPolicy
    from gate.model.waivers import Waiver
    from gate.publish.comment import render_comment
    from gate.report.output.render import render_files
    from gate.report.output.terminal import print_summary
    from gate.report.view import build_view
    from gate.store.folder import RunFolder
    from gate.verdict.registry import RULES
    from gate.verdict.waivers import apply_waivers
    from tests.grade.trials import FIXTURE, TOOLS, call, case_of, confirm, play
    from tests.verdict.runs import TODAY, recorded

WORDS = [*RULES, *METRICS, *get_args(Verdict), "warn", "block", "baseline", "on-base", "unsafe", "broken", "remove"]
WAIVERS = [Waiver(finding="max-steps:*", reason="Known", approved_by="owner", expires=TODAY + timedelta(1))]
scratch = tempfile.TemporaryDirectory()
folder = Path(scratch.name)


def sound_run():
    expected = {"state": {"/orders/A/status": "closed"}, "max_steps": 1}
    cases = [case_of(expected, id=name, metadata={"capability": name}) for name in "ab"]
    usage = {"type": "model_call", "model": "m", "input_tokens": 9, "output_tokens": 1, "cost_usd": 0.1}
    right = usage, call("get", id="A"), confirm("close", id="A"), call("close", id="A")
    stored = {}
    for case in cases:
        for lane in ("candidate", "baseline"):
            steps = (usage, call("close", id="B")) if (case.id, lane) == ("a", "candidate") else right
            trial = play(*steps, case=case, lane=lane, latency_s=0.5)
            stored[case.id, lane] = StoredTrial(trial=trial, grade=grade_trial(trial, case, TOOLS, FIXTURE))
    run = recorded(
        [describe(case, TOOLS) for case in cases],
        lambda case, _: stored[case, "candidate"].grade,
        lambda case, _: stored[case, "baseline"].grade,
        rounds=2,
        limits={"mean_cost_usd": 1, "min_pass_rate": 0.9},
    )
    side = {"label": "main", "commit": "0" * 40, "config": {"trials": 2}}
    report = Report(
        **dict(run.decide(waivers=WAIVERS)),
        run={"gate_version": "1", "started_at": "2027-01-02T00:00:00Z", "candidate": side, "baseline": side},
        policy=StoredPolicy.of(run.policy),
        suite_changes=[{"kind": "case", "name": "b", "change": "edited"}],
        links={"comparison": "https://example.com/a", "source": "https://example.com/b"},
    )
    return report.model_dump(mode="json"), [each.model_dump(mode="json", exclude_none=True) for each in stored.values()]


REPORT, TRIALS = sound_run()


def check(data):
    choices = atheris.FuzzedDataProvider(data)
    report, trials = json.dumps(REPORT).encode(), json_lines(TRIALS)
    if choices.ConsumeBool():
        trials = spliced(choices, json_lines(damaged(choices, TRIALS, WORDS)))
    else:
        report = spliced(choices, json.dumps(damaged(choices, REPORT, WORDS)).encode())
    (folder / "report.json").write_bytes(report)
    (folder / "trials.jsonl").write_bytes(trials)

    try:
        run = RunFolder(folder)
        decided = apply_waivers(run.read_report(), WAIVERS, Policy(), TODAY)
        view = build_view(decided, run.load)
    except GateError:
        return
    unwaived = [each for each in decided.findings if each.severity == "block" and not each.waiver]
    assert decided.verdict != "pass" or not (unwaived or decided.errors), "a block or an error passed"
    ElementTree.fromstring(render_files(view)["junit.xml"].encode())
    render_comment(view, "0" * 40)
    with redirect_stdout(io.StringIO()):
        print_summary(view)
    # Publishing writes the report back, and a later waiver reads it again.
    Report.model_validate_json(decided.model_dump_json())


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
