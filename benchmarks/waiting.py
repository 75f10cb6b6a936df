"""What a user waits for: the verdict on a change to examples/support, from gate and from other harnesses.

The model is a loopback server that takes 0.5 s a call and is careless at random. Every cache is warm. The peers run the
candidate alone, as many times as benchmarks/waiting_repeats.py finds that they need.

Run it as `python -m benchmarks.waiting --python PEERS/bin/python`, where PEERS is an environment with
benchmarks/waiting_peers/requirements.txt. Without `--python` it times gate alone.
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from random import Random

import yaml

from benchmarks.audit import with_all_cpu
from benchmarks.timing import GATE, ROOT, print_table
from benchmarks.verdict_simulation import SUITES
from benchmarks.waiting_repeats import repeats_needed
from gate.verdict.history import MOST_ROUNDS
from tests.loopback import Loopback
from tests.support import Repo

EXAMPLE, SCRIPTS = ROOT / "examples/support", Path(__file__).with_name("waiting_peers")
sys.path.append(str(EXAMPLE))
from model_server import complete  # noqa: E402

CALL_S, CONCURRENCY = 0.5, 8
PEERS = {"pydantic-evals": "run_pydantic_evals.py", "LangSmith": "run_langsmith.py", "Inspect": "run_inspect.py"}
GATES = ("gate", "gate, shared")  # the peers do not isolate their cases either
HAS_CACHE = (*GATES, "Inspect")
CHANGES = {
    "refactor": ("def think(state: MessagesState) -> dict:", "def think(state: MessagesState) -> dict[str, list]:"),
    "prompt": ("You are a shop's support agent.", "You are the support agent of a shop."),
}
CARELESS = "Whatever. "
CHECK = f"""

@sandbox.check
def is_polite(state, trial):
    return not (trial.answer or "").startswith({CARELESS!r})
"""


def must_pass(metadata: dict) -> bool:
    return metadata.get("risk") == "critical" or metadata.get("adversarial", False)


class CarelessModel(Loopback):
    """The example's scripted model, with a chance for each opening request that an answer is a polite one."""

    protocol = "HTTP/1.1"

    def __init__(self, suite: Callable[[Random], float], port: int):
        super().__init__(port)
        cases, rng = yaml.safe_load((EXAMPLE / "cases.yaml").read_text()), Random(1)
        self._chances = {case["input"]: suite(rng) for case in cases}
        # These must pass every trial, so no team would keep a flaky one.
        self._chances |= {case["input"]: 1 for case in cases if must_pass(case["metadata"])}
        self._rng, self._lock = Random(), threading.Lock()
        self._under_way = self.most_at_once = 0

    def answer(self, request):
        with self._lock:
            self._under_way += 1
            self.most_at_once = max(self.most_at_once, self._under_way)
        time.sleep(CALL_S)
        with self._lock:
            self._under_way -= 1
        reply = complete(asked := request.json)
        opening = next(each["content"] for each in asked["messages"] if each["role"] == "user")
        message = reply["choices"][0]["message"]
        if message["content"] and self._rng.random() >= self._chances[opening]:
            message["content"] = CARELESS + message["content"]
        return 200, reply


class Bench:
    def __init__(self, folder: Path, model: CarelessModel, python: str | None, repeats: int):
        self._folder, self._model, self._python, self._repeats = folder, model, python, repeats
        self._policy = folder / "policy.yaml"
        # With no judge, a careless refusal is not plainly one. It fails the check on manners either way.
        self._policy.write_text((ROOT / "policies/write-capable.yaml").read_text() + "accept_unjudged: [response]\n")

    def warm(self, tool: str) -> None:
        """As the default branch's runs leave it. The last of them is always made, since gate may have changed."""
        cache = self._cache_of(tool)
        if tool in GATES:
            for _ in range(1 if cache.exists() else MOST_ROUNDS // 2):
                self._run(tool, cache, "--baseline", "none")
        elif tool in HAS_CACHE and not cache.exists():
            self._run(tool, cache)

    def measure(self, tool: str, change: str) -> tuple[float, float, int]:
        """Wall seconds, processor seconds and paid calls. The warm cache stays as it was."""
        agent, cache = self._repository_of(tool) / "agent.py", self._folder / "cache-in-use"
        before = agent.read_text()
        assert CHANGES[change][0] in before
        shutil.rmtree(cache, ignore_errors=True)
        if tool in HAS_CACHE:
            shutil.copytree(self._cache_of(tool), cache)
        agent.write_text(before.replace(*CHANGES[change]))
        try:
            return self._run(tool, cache, *(["--baseline", "main"] if tool in GATES else []))
        finally:
            agent.write_text(before)

    def _cache_of(self, tool: str) -> Path:
        return self._folder / f"{tool.partition(',')[0]}-cache"

    def _repository_of(self, tool: str) -> Path:
        is_shared = tool.endswith("shared")
        if not (folder := self._folder / ("shared-repo" if is_shared else "repo")).exists():
            make_repository(folder, is_shared)
        return folder

    def _run(self, tool: str, cache: Path, *arguments: str) -> tuple[float, float, int]:
        model, work = self._model, self._repository_of(tool)
        model.requests.clear()
        model.most_at_once = 0
        variables = {"OPENAI_BASE_URL": f"{model.address}/v1", "OPENAI_API_KEY": "unused", "SUPPORT_MODEL": "scripted"}
        variables["LANGSMITH_ENDPOINT"] = model.address  # so that nothing can leave this machine
        variables |= dict.fromkeys(("GATE_CACHE_DIR", "INSPECT_CACHE_DIR"), str(cache))
        if tool in GATES:
            run = with_all_cpu([GATE, "run", "--policy", self._policy, *arguments], work, variables)
            report = json.loads((work / "gate-out/report.json").read_text())
            outcome = f"{report['verdict']}, at {report['candidate']['pass_rate']:.0%}"
            # A run with no baseline may leave a flaky case unsettled, and warms the cache all the same.
            assert report["verdict"] != "error" or "none" in arguments, run.output
        else:
            command = [self._python, SCRIPTS / PEERS[tool], str(self._repeats), str(CONCURRENCY)]
            run = with_all_cpu(command, work, {**variables, "PYTHONPATH": str(work)})
            assert run.exit_code == 0, run.output
            outcome = run.output.splitlines()[-1]
        assert model.most_at_once <= CONCURRENCY, f"{tool} made {model.most_at_once} calls at once"
        print(f"{tool}: {run.seconds:.1f} s, {len(model.requests)} calls, {outcome}", file=sys.stderr, flush=True)
        return run.seconds, run.cpu_seconds, len(model.requests)


def make_repository(folder: Path, is_shared: bool) -> None:
    repo = Repo(folder)
    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("gate-out", "__pycache__"))
    repo.edit("gate.yaml", "red_team: true", f"concurrency: {CONCURRENCY}")
    if is_shared:
        repo.edit("gate.yaml", "agent:\n", "agent:\n  isolation: shared\n")
    repo.commit({"sandbox.py": (EXAMPLE / "sandbox.py").read_text() + CHECK, ".gitignore": "gate-out/\n__pycache__/\n"})


def compare(folder: Path, options: argparse.Namespace) -> list[list[str]]:
    suite = next(each for each in SUITES if each.__name__ == options.suite)
    port = folder / "port"
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    # A cached reply is known by its address too.
    with CarelessModel(suite, int(port.read_text()) if port.exists() else 0) as model:
        port.write_text(model.address.rpartition(":")[2])
        bench = Bench(folder, model, options.python, repeats_needed(suite) if options.python else 0)
        for tool in options.tools or [*GATES, *(PEERS if options.python else ())]:
            bench.warm(tool)
            for change in options.changes if tool in HAS_CACHE else options.changes[:1]:
                runs = [bench.measure(tool, change) for _ in range(options.runs if tool in GATES else 1)]
                wall, cpu, calls = map(statistics.mean, zip(*runs, strict=True))
                what = change if tool in HAS_CACHE else "either"
                rows.append([tool, what, f"{wall:.1f} s", f"{cpu:.1f} s", f"{calls:.0f}"])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", help="of the peers' environment")
    parser.add_argument("--folder", type=Path, help="keeps the warm caches for the next time")
    parser.add_argument("--suite", choices=[each.__name__ for each in SUITES], default="mature")
    parser.add_argument("--tools", nargs="+", choices=[*GATES, *PEERS])
    parser.add_argument("--changes", nargs="*", choices=CHANGES, default=list(CHANGES), help="with none, it only warms")
    parser.add_argument("--runs", type=int, default=3, help="of gate, whose number of trials depends on the replies")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = compare((options.folder or Path(scratch)).resolve() / options.suite, options)
    print_table(["Harness", "Change", "Wall time", "Processor time", "Paid calls"], rows)


if __name__ == "__main__":
    main()
