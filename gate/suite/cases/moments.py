"""Dates and times as people write them, where there is only one reading: 01/02/2027 has two."""

from contextlib import suppress
from datetime import UTC, datetime

_DAY_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%Y"),
    *(mark.join(order) for mark in "/.-" for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))),
)


def read_moment(text: str) -> datetime | None:
    """UTC, unless the text names a zone."""
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text.strip())
        moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
        moment.astimezone(UTC)  # overflows at the calendar's two ends
        return moment
    readings = set()
    for spelling in _DAY_FORMATS if text else ():
        with suppress(ValueError):
            readings.add(datetime.strptime(text.strip().replace(",", ""), spelling).replace(tzinfo=UTC))
    return readings.pop() if len(readings) == 1 else None
