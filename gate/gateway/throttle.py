"""Waits out a provider's rate limit, and then sends it fewer requests at once."""

import asyncio
import contextlib
import re
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from email.utils import parsedate_to_datetime

from gate.gateway.http import Headers, header
from gate.gateway.traffic import Traffic

SHORTEST_WAIT_S = 1  # an SDK sits out a shorter one by itself
LONGEST_WAIT_S = 120
MOST_WAITS = 4  # in a row, with no answer between them


class Throttle:
    def __init__(self) -> None:
        self.resume_at = 0.0
        self._most = float("inf")
        self._running = self._waits = 0
        self._freed = asyncio.Condition()

    @contextlib.asynccontextmanager
    async def turn(self, traffic: Traffic) -> AsyncIterator[None]:
        while (pause := self.resume_at - time.monotonic()) > 0 or self._running >= self._most:
            with traffic.waiting():
                if pause > 0:
                    await asyncio.sleep(pause)
                else:
                    async with self._freed:
                        await self._freed.wait_for(lambda: self._running < self._most)
        self._running += 1
        try:
            yield
        finally:
            self._running -= 1
            async with self._freed:
                self._freed.notify_all()

    def answered(self) -> None:
        self._waits = 0
        self._most += 0.1

    def waits_out(self, headers: Headers, body: bytes) -> bool:
        """For a 429. False where the agent is to get it."""
        seconds, now = _told_to_wait(headers, body), time.monotonic()
        if not SHORTEST_WAIT_S <= seconds <= LONGEST_WAIT_S:
            return False
        if self.resume_at <= now:  # requests that were turned down together count once
            if self._waits == MOST_WAITS:
                return False
            self._waits += 1
            self._most = max(1, min(self._most, self._running) / 2)
        self.resume_at = max(self.resume_at, now + seconds)
        return True


class Throttles(defaultdict[object, Throttle]):
    def __init__(self) -> None:
        super().__init__(Throttle)

    def longest_pause(self) -> float:
        return max((each.resume_at for each in list(self.values())), default=0) - time.monotonic()


def _told_to_wait(headers: Headers, body: bytes) -> float:
    given = header(headers, b"retry-after")
    with contextlib.suppress(ValueError):
        return float(header(headers, b"retry-after-ms")) / 1000
    with contextlib.suppress(ValueError):
        return float(given)
    with contextlib.suppress(ValueError):
        return parsedate_to_datetime(given).timestamp() - time.time()
    found = re.search(rb'"retryDelay":\s*"(\d+(?:\.\d+)?)s"', body)  # as Gemini says it
    return float(found[1]) if found else 0
