"""`gate replay DIR CASE`"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from gate.model.text import counted
from gate.replay.divergence import Moment
from gate.replay.run import Replay, replay_trial
from gate.report.output.terminal import one_line, print_lines

WIDTH = 160
MOST_OUTPUT_LINES = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", type=Path, help="a run folder")
    add("case", metavar="CASE", help="a case's id")
    add("--round", type=int, metavar="N", help="which trial, from 0 (default: the first that failed)")
    add("--side", choices=("candidate", "baseline"), default="candidate", help="whose stored trial to replay")
    add("-c", "--config", type=Path, metavar="FILE", help="default: the one that the run used")
    add("--strict", action="store_true", help="a changed prompt, model or list of tools is a divergence too")
    parser.epilog = "Exit codes: 0 the same, 1 diverged, 2 it cannot be replayed."


def run(args: argparse.Namespace) -> int:
    replay = replay_trial(
        args.folder, args.case, lane=args.side, round=args.round, config_file=args.config, strict=args.strict
    )
    print_lines(_lines(replay))
    return int(replay.divergence is not None)


def _lines(replay: Replay) -> Iterator[tuple[str, str]]:
    trial, divergence, mask = replay.recorded, replay.divergence, replay.redactor.text
    which = f"{one_line(trial.case, WIDTH)}, the {trial.lane}'s round {trial.round}"
    if divergence:
        yield f"DIVERGED at {divergence.place}  {which}", "fail"
    else:
        counts = f"{counted(len(trial.calls), 'step')} and {counted(len(trial.model_calls), 'model call')}"
        yield f"SAME  {which}: {counts}", "pass"
    for moment in replay.same:
        yield f"  {moment.place}: {one_line(mask(moment.words), WIDTH)}", "dim"
    if divergence:
        old, new = _differing(*(mask(_words(moment)) for moment in (divergence.recorded, divergence.replayed)))
        yield f"- stored:   {old}", "old"
        yield f"+ replayed: {new}", "new"
        if divergence.why:
            yield f"  {divergence.why.capitalize()}.", ""
        printed = f"{replay.replayed.output or ''}\n{replay.replayed.error or ''}".strip()
        for line in mask(printed).splitlines()[-MOST_OUTPUT_LINES:]:
            yield f"  | {one_line(line, WIDTH)}", "dim"
    for note in replay.notes:
        yield f"Note: {note}", ""


def _words(moment: Moment | None) -> str:
    return moment.words if moment else "nothing more"


def _differing(old: str, new: str) -> tuple[str, str]:
    """Of two long texts, the stretch in which they part."""
    at = next((index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    if at > WIDTH and old != new:
        old, new = (f"{text[: WIDTH // 2]}…{text[at - WIDTH // 4 :]}" for text in (old, new))
    return one_line(old, 2 * WIDTH), one_line(new, 2 * WIDTH)
