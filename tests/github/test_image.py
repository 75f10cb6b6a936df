"""The action in its own image, with a runner's mounts and variables. `.ci/image` builds the image and runs these."""

import json
import os
import subprocess
from functools import partial

import pytest

from tests.github.runner import RUNTIME_TOKEN
from tests.github.team import AGENT, CONFIG, FILES
from tests.github.test_story import bad_commit_is_blocked
from tests.walls.production import Production, attempts
from tests.walls.test_refusals import FROM_ELSEWHERE, FROM_PYTHON, address

IMAGE = os.environ.get("GATE_TEST_IMAGE")
RUNNER = 1001
pytestmark = pytest.mark.skipif(not IMAGE, reason="needs the image, which .ci/image builds")

PLACES = [
    "/github/runner_temp/git-credentials",
    "/github/runner_temp/gate-cache",
    "/github/workflow/event.json",
    "/github/file_commands/OUTPUT",
    "/github/workspace/gate-out/report.json",
    "/github/home",
    "/var/run/docker.sock",
]

# It only asks the system what it would be allowed, and says so in its answer.
REPORTS_ITS_REACH = """\
import json, os

def run(request, trial):
    pid = os.getpid()
    while b"action" not in open(f"/proc/{pid}/cmdline", "rb").read().split(b"\\0"):
        pid = int(open(f"/proc/{pid}/stat").read().rpartition(")")[2].split()[1])
    private = [*PLACES, f"/proc/{pid}/environ"]
    open_to_me = [place for place in private if os.access(place, os.R_OK)]
    open_to_me += [place for place in [*private, "/opt/gate/lib", "/var/cache/gate"] if os.access(place, os.W_OK)]
    import installed
    return json.dumps({"uid": os.getuid(), "groups": os.getgroups(), "installed_by": installed.uid,
                       "open": open_to_me, "token": os.environ.get("ACTIONS_RUNTIME_TOKEN")})
"""


def buildah(*args):
    return subprocess.run(["buildah", *args], check=True, capture_output=True, text=True).stdout.strip()


def run_inside(container, command, variables, workspace, folders=()):
    machine = workspace.parent
    (machine / "runner_temp/git-credentials").write_text("made-up")
    stand_in = machine / "docker.sock"  # a plain file
    stand_in.touch()
    # Looser than any runner leaves them, so that only the image's own folders stand in the way.
    subprocess.run(["chown", "-R", f"{RUNNER}:{RUNNER}", machine], check=True)
    subprocess.run(["chmod", "-R", "a+rwX", machine], check=True)
    mounts = [f"--volume={folder}:/github/{folder.name}" for folder in machine.iterdir() if folder.is_dir()]
    mounts.append(f"--volume={stand_in}:/var/run/docker.sock")
    mounts += [f"--volume={folder}:{folder}" for folder in folders]
    environment = [f"--env={name}={value.replace(str(machine), '/github')}" for name, value in variables.items()]
    run = ["buildah", "run", *mounts, *environment, "--workingdir=/github/workspace", container, "--"]
    return subprocess.run([*run, *command], capture_output=True, text=True)


@pytest.fixture(scope="module")
def container():
    name = buildah("from", "--pull-never", IMAGE)
    yield name
    buildah("rm", name)


@pytest.fixture(autouse=True)
def in_the_image(team, container):
    entrypoint = json.loads(buildah("inspect", "--type=image", IMAGE))["OCIv1"]["config"]["Entrypoint"]
    team.runner.launch = partial(run_inside, container, entrypoint)


def test_a_bad_commit_gets_a_red_status_and_one_comment(team):
    for step in bad_commit_is_blocked(team.start()).values():
        assert {file.stat().st_uid for file in (step.workspace / "gate-out").rglob("*")} == {RUNNER}


def test_the_repositorys_code_runs_as_a_user_who_cannot_reach_the_runners_files(team, container):
    team.runner.broken_jobs = {"publish"}
    install = ['echo "uid = $(id -u)" > installed.py']
    agent = {"python": "agent:run", "install": install, "env": ["ACTIONS_RUNTIME_TOKEN"]}
    team.start({**FILES, "gate.yaml": {**CONFIG, "agent": agent}})
    team.push({"agent.py": f"PLACES = {PLACES}\n{REPORTS_ITS_REACH}"})
    step = team.check()["evaluate"]
    trials = [json.loads(line)["trial"] for line in (step.workspace / "gate-out/trials.jsonl").read_text().splitlines()]
    answers = [json.loads(trial["answer"]) for trial in trials if trial["lane"] == "candidate"]
    assert answers, step.log
    for answer in answers:
        assert answer == {"uid": 10001, "groups": [], "installed_by": 10001, "open": [], "token": None}
    assert RUNTIME_TOKEN not in step.log
    assert run_inside(container, ["ls", *PLACES], {}, step.workspace).returncode == 0, "root should see them all"


def test_an_agents_own_dependencies_are_installed_inside_the_image(team):
    team.runner.broken_jobs = {"publish"}
    team.start({**FILES, "gate.yaml": {**CONFIG, "agent": {"python": "agent:run"}}})
    team.push({"agent.py": f"import six\n{AGENT}", "requirements.txt": "six==1.16.0\n"})
    step = team.check()["evaluate"]
    assert step.code == 0, step.log


def test_production_sees_nothing_of_a_trial_in_the_image(team, container):
    # As a team would add them, in an image of its own.
    install = "apt-get update -q && apt-get install -y -q --no-install-recommends curl nodejs"
    buildah("run", container, "--", "sh", "-c", install)
    tries = {**FROM_PYTHON, **FROM_ELSEWHERE}
    with Production() as production:
        team.runner.broken_jobs = {"publish"}
        team.runner.launch = partial(team.runner.launch, folders=[production.folder])
        requirements = {"requirements.txt": "aiohttp\nboto3\nhttpx\npsycopg[binary]\n"}
        base, candidate = (
            production.suite(cases, agent={"install": "auto"}) | requirements
            for cases in (dict.fromkeys(tries, "pass"), {name: each[0] for name, each in tries.items()})
        )
        team.start(base).push(candidate)
        step = team.check()["evaluate"]
        assert (step.code, production.touched()) == (1, []), step.log
    rows = (json.loads(line)["trial"] for line in (step.workspace / "gate-out/trials.jsonl").read_text().splitlines())
    found = {trial["case"]: attempts(trial) for trial in rows if trial["lane"] == "candidate"}
    assert [name for name, each in tries.items() if address(production, each[1]) not in found[name]] == []
    assert step.report["run"]["candidate"]["walls"] == "kernel"
