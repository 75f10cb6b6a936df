"""Mutation-tests gate/grade and gate/verdict: which small faults would their tests let through?

    python scripts/mutate.py                     # every mutant; needs coverage
    python scripts/mutate.py --share 0.2 grade   # a sample, the same for the same --seed

The tests are collected once. Each mutant then gets a fork, in which one function's code is swapped and the tests that
reach its line run until one fails. No file is altered. Tests that start a process cannot see the swap and are left
out. Strings, defaults and module-level constants are not mutated. Survivors are listed at the end.
"""

import argparse
import ast
import copy
import gc
import hashlib
import importlib
import inspect
import json
import os
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

import coverage
import pytest
from _pytest.runner import runtestprotocol

ROOT = Path(__file__).resolve().parent.parent
MOST_MEMORY = 2 * 2**30

COMPARISONS = [(ast.Lt, ast.LtE), (ast.Gt, ast.GtE), (ast.Eq, ast.NotEq), (ast.Is, ast.IsNot), (ast.In, ast.NotIn)]
PAIRS = [*COMPARISONS, (ast.Add, ast.Sub), (ast.Mult, ast.Div), (ast.And, ast.Or), (ast.Break, ast.Continue)]
OPPOSITES = {old: new for pair in PAIRS for old, new in (pair, pair[::-1])}
OPPOSITE_NAMES = {"any": "all", "all": "any", "min": "max", "max": "min", "reversed": "list"}


@dataclass
class Mutant:
    name: str  # without a line number, so that it outlives edits elsewhere
    file: Path
    owner: str | None
    function: ast.FunctionDef
    node: Any
    replacement: ast.AST
    lines: range

    def apply(self) -> None:
        module = importlib.import_module(".".join(self.file.relative_to(ROOT).with_suffix("").parts))
        target = vars(getattr(module, self.owner) if self.owner else module)[self.function.name]
        target = inspect.unwrap(getattr(target, "fget", None) or getattr(target, "func", target))
        mutated = copy.deepcopy(self.function, {id(self.node): ast.copy_location(self.replacement, self.node)})
        code = compile(ast.fix_missing_locations(ast.Module([mutated], [])), self.file, "exec")
        target.__code__ = next(c for c in code.co_consts if getattr(c, "co_name", None) == self.function.name)


def changed(node: ast.AST, **fields: object) -> ast.AST:
    other = copy.copy(node)
    vars(other).update(fields)
    return other


def replacements(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, ast.Compare):
        for place, op in enumerate(node.ops):
            yield changed(node, ops=[*node.ops[:place], OPPOSITES[type(op)](), *node.ops[place + 1 :]])
    if isinstance(node, (ast.BinOp, ast.AugAssign, ast.BoolOp)) and type(node.op) in OPPOSITES:
        yield changed(node, op=OPPOSITES[type(node.op)]())
    if isinstance(node, ast.BoolOp):
        for dropped in node.values:
            rest = [value for value in node.values if value is not dropped]
            yield changed(node, values=rest) if len(rest) > 1 else rest[0]
    elif isinstance(node, ast.UnaryOp):
        yield node.operand
    elif isinstance(node, ast.IfExp):
        yield from (node.body, node.orelse)
    elif isinstance(node, ast.Constant) and isinstance(node.value, (int, float)):
        yield ast.Constant(not node.value if isinstance(node.value, bool) else node.value + 1)
    elif isinstance(node, ast.Name) and node.id in OPPOSITE_NAMES:
        yield changed(node, id=OPPOSITE_NAMES[node.id])
    elif isinstance(node, (ast.Break, ast.Continue)):
        yield OPPOSITES[type(node)]()
    elif isinstance(node, ast.If) and not node.orelse and not isinstance(node.test, ast.NamedExpr):
        yield changed(node, test=ast.Constant(False))
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        yield ast.Pass()


def mutable_nodes(node: ast.AST, statement: Any) -> Iterator[tuple[Any, Any]]:
    """Each with the statement that holds it. What a message says is not behaviour."""
    statement = node if isinstance(node, ast.stmt) else statement
    if not isinstance(node, ast.JoinedStr):
        yield node, statement
        for child in ast.iter_child_nodes(node):
            yield from mutable_nodes(child, statement)


def first_line(node: ast.AST) -> str:
    return f"if {ast.unparse(node.test)}:" if isinstance(node, ast.If) else ast.unparse(node)


def mutants_of(file: Path) -> Iterator[Mutant]:
    seen: Counter[str] = Counter()
    for top in ast.parse(file.read_text()).body:
        owner, members = (top.name, top.body) if isinstance(top, ast.ClassDef) else (None, [top])
        for function in (member for member in members if isinstance(member, ast.FunctionDef)):
            for node, statement in (pair for each in function.body for pair in mutable_nodes(each, each)):
                for replacement in replacements(node):
                    name = f"{file.parent.name}/{file.name} {function.name}: "
                    name += f"{first_line(node)}  ->  {first_line(replacement)}"
                    seen[name] += 1
                    name += f"  #{seen[name]}" if seen[name] > 1 else ""
                    lines = range(statement.lineno, node.lineno + 1)
                    yield Mutant(name, file, owner, function, node, replacement, lines)


def in_fork(work: Callable[[], object], seconds: float) -> Any:
    """What `work` returns; None if it crashes or takes more processor time than this."""
    reader, writer = Pipe(duplex=False)
    if (child := os.fork()) == 0:
        try:
            resource.setrlimit(resource.RLIMIT_AS, (MOST_MEMORY, MOST_MEMORY))
            signal.setitimer(signal.ITIMER_PROF, seconds)
            writer.send(work())
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    writer.close()
    try:
        return reader.recv()
    except EOFError:
        return None
    finally:
        os.waitpid(child, 0)


def passes(item: pytest.Item, following: pytest.Item | None) -> bool:
    return all(report.passed for report in runtestprotocol(item, log=False, nextitem=following))


def refuse_processes(event: str, _: object) -> None:
    if event == "subprocess.Popen":
        pytest.skip("another process would not see the mutant")


def forget_cached_results(packages: list[str]) -> None:
    for name, module in list(sys.modules.items()):
        if name.startswith(tuple(f"gate.{package}." for package in packages)):
            for value in vars(module).values():
                getattr(value, "cache_clear", lambda: None)()


class Mutation:
    """A pytest plugin that takes over the running of the tests."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.mutants: list[Mutant] = []
        self.killers: dict[str, str | None] = {}
        self.earlier = json.loads(options.results.read_text()) if options.results.exists() else {}

    def pytest_sessionstart(self) -> None:
        from hypothesis import Phase, settings

        settings.register_profile("mutation", settings(), phases=[Phase.explicit, Phase.generate])
        settings.load_profile("mutation")

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        assert not session.testsfailed, "the tests cannot be collected"
        self.items = {item.nodeid: item for item in session.items}
        self.seconds, self.reaching = self.survey()  # which also spares each fork the imports
        forget_cached_results(self.options.packages)
        gc.freeze()
        print(f"\n{len(self.seconds)} of {len(self.items)} tests pass in this process and are quick enough", flush=True)
        failed = in_fork(lambda: self.first_failure(list(self.seconds)), 600)
        assert failed == "", f"{failed} fails with no mutant, so it would seem to kill every one"
        files = [file for name in self.options.packages for file in sorted((ROOT / "gate" / name).glob("*.py"))]
        self.mutants = sorted((each for file in files for each in mutants_of(file)), key=self.draw)
        kills: Counter[tuple[str, str | None]] = Counter()
        for mutant in self.mutants:
            if self.options.resume and mutant.name in self.earlier:
                self.killers[mutant.name] = self.earlier[mutant.name]
                kills[mutant.function.name, self.earlier[mutant.name]] += 1
            elif self.draw(mutant) < self.options.share:
                killer = self.killers[mutant.name] = self.killer_of(mutant, kills)
                kills[mutant.function.name, killer] += 1
                self.options.results.write_text(json.dumps(self.earlier | self.killers, indent=0))
        return True

    def draw(self, mutant: Mutant) -> float:
        """Mutants run in this order, so a run that is stopped early is a fair sample too."""
        return int.from_bytes(hashlib.sha256(f"{self.options.seed} {mutant.name}".encode()).digest()[:4]) / 2**32

    def survey(self) -> tuple[dict[str, float], dict[tuple[str, int], set[str]]]:
        """How long each usable test takes, and which reach each line."""
        sys.addaudithook(refuse_processes)
        include = [str(ROOT / "gate" / name / "*") for name in self.options.packages]
        tracer = coverage.Coverage(data_file=None, include=include, config_file=False)
        seconds = {}
        tracer.start()
        for name, item in self.items.items():
            tracer.switch_context(name)
            forget_cached_results(self.options.packages)
            started = time.process_time()
            if passes(item, None) and (took := time.process_time() - started) < self.options.slowest:
                seconds[name] = took
        tracer.stop()
        data, reaching = tracer.get_data(), defaultdict(set)
        for file in data.measured_files():
            for line, names in data.contexts_by_lineno(file).items():
                reaching[file, line].update(seconds.keys() & names)
        return seconds, reaching

    def killer_of(self, mutant: Mutant, kills: Counter[tuple[str, str | None]]) -> str | None:
        def promise(test: str) -> tuple[bool, float]:
            likely = 1 + 20 * kills[mutant.function.name, test] + 5 * (mutant.file.parent.name in test)
            return test != self.earlier.get(mutant.name), self.seconds[test] / likely

        tests = sorted({test for line in mutant.lines for test in self.reaching[str(mutant.file), line]}, key=promise)

        def attempt() -> str:
            mutant.apply()
            return self.first_failure(tests)

        found = in_fork(attempt, 2 + 2 * sum(map(self.seconds.get, tests))) if tests else ""
        return "(timeout or crash)" if found is None else found or None

    def first_failure(self, tests: list[str]) -> str:
        items = [self.items[test] for test in tests]
        runs = zip(items, [*items[1:], None], strict=True)
        return next((item.nodeid for item, following in runs if not passes(item, following)), "")

    def print_results(self) -> None:
        for mutant in sorted(self.mutants, key=lambda each: (each.file, each.node.lineno)):
            if self.killers.get(mutant.name, "not run") is None:
                print(f"{mutant.file.relative_to(ROOT)}:{mutant.node.lineno}: {mutant.name.partition(' ')[2]}")
        for package in self.options.packages:
            killed = [bool(killer) for name, killer in self.killers.items() if name.startswith(package)]
            total = sum(mutant.name.startswith(package) for mutant in self.mutants)
            print(f"{package}: {sum(killed)} killed of {len(killed)} run, of {total} mutants")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("packages", nargs="*", default=["grade", "verdict"])
    parser.add_argument("--share", type=float, default=1, help="of the mutants to run")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--slowest", type=float, default=0.5, help="leave out tests that take more seconds than this")
    parser.add_argument(
        "--results", type=Path, default=ROOT / ".pytest_cache/mutants.json", help="speeds up the next run"
    )
    parser.add_argument("--resume", action="store_true", help="do not run the mutants in --results again")
    options = parser.parse_args()
    options.results.parent.mkdir(exist_ok=True)
    sys.path.insert(0, str(ROOT))
    plugin = Mutation(options)
    with tempfile.TemporaryDirectory() as scratch:
        tests = [str(ROOT / "tests" / name) for name in options.packages]
        quiet = ["-qq", "--tb=native", "--capture=no", "-p", "no:logging", "-p", "no:cacheprovider"]
        pytest.main([*tests, *quiet, "-m", "not slow", f"--basetemp={scratch}/tests"], [plugin])
    plugin.print_results()


if __name__ == "__main__":
    main()
