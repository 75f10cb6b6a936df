"""Exceptions of the repository's code, in words."""

import os

from gate.sandbox.shortening import shorten

_GATE = os.path.dirname(os.path.dirname(__file__)) + os.sep

# Where `agent.watch_s` is not set: how long a program gets to come to rest, and how its trial's error then begins.
SETTLING_S = 5
UNBOUNDED = "gate cannot tell when the agent has finished"


class LoadError(Exception):
    def __init__(self, message: str, foreign: bool = False) -> None:
        """`foreign`: the side would have run code that is not its own."""
        super().__init__(message)
        self.foreign = foreign


class Ended(Exception):
    """For an agent that runs in a process of its own: how its trial ended."""

    def __init__(self, ending: str, message: str) -> None:
        super().__init__(message)
        self.ending = ending


def describe(error: BaseException) -> str:
    """The error on the first line, then the last frames that are not gate's or the import system's."""
    import traceback

    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((_GATE, "<frozen")) and "importlib" not in frame.filename
    ]
    summary = f"{type(error).__name__}: {error}".removesuffix(": ")
    return f"{shorten(summary, 4000)}\n{''.join(traceback.format_list(frames[-8:]))}".rstrip()


def failed_assertion(error: AssertionError) -> str:
    """The statement that raised it, on one line."""
    import ast
    import linecache
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    line, tree = frame.lineno or 0, ast.parse("".join(linecache.getlines(frame.filename)))
    for node in ast.walk(tree):
        if isinstance(node, ast.Assert) and node.lineno <= line <= (node.end_lineno or 0):
            return shorten(ast.unparse(node), 4000)
    return frame.line or "an assertion failed"
