"""`gate publish DIR`"""

import argparse
from pathlib import Path

from gate.action.isolation import hand_back
from gate.github.commands import annotate, annotate_findings, set_outputs, write_summary
from gate.github.inputs import Inputs
from gate.github.job import Job, token_from_environment
from gate.model.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", metavar="DIR", type=Path, help="the run folder; it is decided again and written back")
    parser.add_argument("-c", "--config", metavar="FILE", help="the gate's config, from the repository's root")
    parser.add_argument("--policy", metavar="NAME|FILE", help="a built-in policy, or a file of the base")
    parser.add_argument("--waivers", metavar="FILE", help="a waivers file of the base")
    parser.add_argument("--artifact", metavar="NAME", help="first fetch DIR from the pull request's newest run")
    parser.add_argument("--workflow", metavar="FILE", help="the workflow that stores that artifact (gate.yml)")
    parser.add_argument("--comment-author", metavar="LOGIN", help="whose token this is, for a GitHub App: NAME[bot]")
    parser.epilog = "It reads GITHUB_TOKEN and the other variables of GitHub Actions. The exit code is the verdict's."


def run(args: argparse.Namespace) -> int:
    given = {name: value for name, value in vars(args).items() if name in Inputs.model_fields and value}
    return execute(Inputs(mode="publish", **given), Job.from_environment(), token_from_environment())


def execute(inputs: Inputs, job: Job, token: str) -> int:
    from gate.publish.publisher import publish

    publication = publish(inputs, job, token)
    if publication is None:
        print("Nothing to publish: this event is not about the current commit of an open pull request.")
        return 0
    hand_back(inputs.out, Path.cwd())
    view = publication.view
    write_summary(publication.text)
    set_outputs(verdict=view.report.verdict, report=str(inputs.out))
    if inputs.annotations:
        annotate_findings(view.report)
    for fault in publication.faults:
        annotate("warning", str(fault), title="gate")
    said = [f"{view.headline.title}. {view.headline.why}", *view.report.errors[:10]]
    said += [f"Waiver of {use.waiver.finding} refused. {use.why}" for use in view.waivers if use.status == "refused"]
    said += [f"Comment: {publication.comment_url}"] if publication.comment_url else []
    print(printable("\n".join(said)))
    return publication.exit_code
