from gate.cli.main import main
from tests.support import ROOT

RUNS = ROOT / "tests/stored/format-1/runs"


def test_a_fetched_run_does_not_overwrite_the_one_in_the_folder(publisher, team):
    publisher.open_pull()
    run = team.github.add_run("gate.yml", team.head)
    team.github.add_artifact(run, "gate.run", RUNS / "blocked")
    event = team.event(issue={"number": 1, "pull_request": {}})
    out = publisher(None, "--artifact", "gate.run", event_name="issue_comment", event=event).workspace / "gate-out"

    team.github.add_artifact(run, "gate.run", RUNS / "recorded")
    main(["publish", "gate-out", "--artifact", "gate.run"])

    for name in ("report.json", "trials.jsonl"):
        assert (out / name).read_bytes() == (RUNS / "recorded" / name).read_bytes()
        assert (out / ".earlier/1" / name).read_bytes() == (RUNS / "blocked" / name).read_bytes()
