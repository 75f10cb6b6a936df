"""What a row is, and the scratch folder in which it runs its commands."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

from benchmarks.timing import GATE, Timed, timed


class Bench:
    def __init__(self, scratch: Path, launcher: Executor) -> None:
        self.scratch, self.folder, self._launcher = scratch, scratch / "work", launcher
        self.env = {"GATE_CACHE_DIR": str(scratch / "cache"), "UV_CACHE_DIR": str(scratch / "uv")}

    def run(
        self, *command: object, says: str, code: int = 0, cwd: Path | None = None, env: dict | None = None
    ) -> Timed:
        """Stops the benchmark unless the command exits with `code` and prints `says`."""
        self.folder.mkdir(exist_ok=True)
        words = [str(word) for word in command]
        done = self._launcher.submit(timed, words, cwd or self.folder, self.env | (env or {})).result()
        if done.exit_code != code or says not in done.output:
            raise SystemExit(
                f"{words} should exit with {code} and say {says!r}: {done.exit_code}\n{done.output[-2000:]}"
            )
        return done

    def gate(self, *args: object, **expected) -> Timed:
        return self.run(GATE, *args, **expected)


Measure = Callable[[Bench, int], Timed]


@dataclass
class Row:
    name: str
    label: str
    unit: str
    sizes: tuple[int, ...]
    measure: Measure

    @property
    def names(self) -> set[str]:
        return {self.name, self.name.partition("-")[0]}


ROWS: list[Row] = []


def row(name: str, label: str, unit: str = "", sizes: tuple[int, ...] = (0,)) -> Callable[[Measure], Measure]:
    def register(measure: Measure) -> Measure:
        ROWS.append(Row(name, label, unit, sizes, measure))
        return measure

    return register
