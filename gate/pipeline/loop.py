"""Runs trials until the verdict needs no more."""

from collections.abc import Awaitable, Callable, Iterable

from gate.model.comparison import TrialRequest
from gate.model.grades import Graded
from gate.verdict.comparison import Comparison

RunBatch = Callable[[list[TrialRequest]], Awaitable[Iterable[Graded]]]


async def settle(comparison: Comparison, run_batch: RunBatch) -> None:
    """A batch that brings no new trial ends the loop, and the comparison then gives no pass."""
    while requests := comparison.wanted():
        news = [comparison.add(graded) for graded in await run_batch(requests)]
        if not any(news):
            return
