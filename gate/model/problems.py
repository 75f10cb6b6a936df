"""Errors that users can act on. The command line prints them and exits with 2."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    message: str
    cure: str = ""
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = "" if self.file is None else f"{self.file}:{self.line}: " if self.line else f"{self.file}: "
        return f"{place}{self.message}" + (f"\n  fix: {self.cure}" if self.cure else "")


class GateError(Exception):
    """There can be no verdict until these problems are mended."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems
