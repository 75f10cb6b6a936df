"""How the agent works now, against how the approved release worked, capability by capability."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gate.model.config import Alerts
from gate.monitor.observation import Observation, Period
from gate.monitor.signals.readings import Reading, chance_of_fall, chance_of_rise, chance_of_shift, known, status_of
from gate.verdict.statistics.estimates import mean

LEVEL = 0.001  # for all the tests of one run together
FEWEST_IN_RELEASE = 10


class Shift(NamedTuple):
    size: float  # in the unit of its threshold
    chance: float
    before: float | None
    now: float
    message: str


def check_drift(release: Period, window: Period, config: Alerts) -> Iterator[Reading]:
    released, current = _by_capability(release), _by_capability(window)
    watched = [(name, *measure) for name, measure in _MEASURES.items() if getattr(config, name) is not None]
    comparable = [name for name in current if name in released and len(current[name]) >= config.min_traces]
    for capability, now in sorted(current.items()):
        before = released.get(capability, [])
        if capability not in comparable or len(before) < FEWEST_IN_RELEASE:
            yield Reading(f"drift:{capability}", "too-few", _too_few(before, now, config))
            continue
        for name, shows, compare in watched:
            reading_id = f"{name.replace('_', '-')}:{capability}"
            was, is_now = [*filter(shows, before)], [*filter(shows, now)]
            if len(was) < FEWEST_IN_RELEASE or len(is_now) < config.min_traces:
                yield Reading(reading_id, "too-few", _too_few(was, is_now, config))
                continue
            change = compare(was, is_now)
            level = LEVEL / (len(comparable) * len(watched))
            status = status_of(change.size > getattr(config, name), change.chance, level)
            message = f"{change.message} ({len(was):,} trials of the release, {len(is_now):,} traces)."
            yield Reading(reading_id, status, message, change.before, change.now)


def _tool_mix(release: Period, window: Period) -> Shift:
    """The total variation distance between the shares of calls. A trace's calls go together, so traces are tested."""
    before, now = _shares(release), _shares(window)
    moves = {tool: now.get(tool, 0) - before.get(tool, 0) for tool in sorted({*before, *now})}
    distance = sum(map(abs, moves.values())) / 2
    chances = (
        chance_of_shift(*([_share(seen, tool) for seen in period] for period in (release, window))) for tool in moves
    )
    most = max(moves, key=lambda tool: abs(moves[tool]))
    message = f"{distance:.0%} of calls moved; {most} went from {before.get(most, 0):.0%} to {now.get(most, 0):.0%}"
    return Shift(distance, 2 * len(moves) * min(chances), None, distance, message)


def _write_rate(release: Period, window: Period) -> Shift:
    before, now = (known(seen.writes for seen in period) for period in (release, window))
    chance = 2 * min(chance_of_rise(before, now), chance_of_fall(before, now))
    return _rate("write", abs(mean(now) - mean(before)), chance, before, now)


def _retries(release: Period, window: Period) -> Shift:
    before, now = (known(seen.retried for seen in period) for period in (release, window))
    return _rate("retry a failed call", mean(now) - mean(before), chance_of_rise(before, now), before, now)


def _recovery(release: Period, window: Period) -> Shift:
    before, now = (known(seen.success for seen in period) for period in (release, window))
    return _rate("succeed after a tool error", mean(before) - mean(now), chance_of_fall(before, now), before, now)


def _steps(release: Period, window: Period) -> Shift:
    before, now = (known(seen.steps for seen in period) for period in (release, window))
    was, is_now = mean(before), mean(now)
    message = f"Mean steps went from {was:.1f} to {is_now:.1f}"
    return Shift(abs(is_now - was) / max(was, 1), 2 * chance_of_shift(before, now), was, is_now, message)


# By its setting: which traces show a measure, and how two periods differ in it.
_MEASURES: dict[str, tuple[Callable[[Observation], bool], Callable[[Period, Period], Shift]]] = {
    "tool_mix": (lambda seen: bool(seen.tools), _tool_mix),
    "write_rate": (lambda seen: seen.writes is not None, _write_rate),
    "retries": (lambda seen: seen.retried is not None, _retries),
    "steps": (lambda seen: seen.tools is not None, _steps),
    "recovery": (lambda seen: seen.tool_error and seen.success is not None, _recovery),
}


def _rate(does: str, size: float, chance: float, before: list[bool], now: list[bool]) -> Shift:
    was, is_now = mean(before), mean(now)
    return Shift(size, chance, was, is_now, f"The share that {does} went from {was:.0%} to {is_now:.0%}")


def _shares(period: Period) -> dict[str, float]:
    calls: Counter[str] = Counter()
    for seen in period:
        calls.update(seen.tools)
    total = calls.total()
    return {tool: count / total for tool, count in calls.items()}


def _share(seen: Observation, tool: str) -> float:
    return (seen.tools or {}).get(tool, 0) / (seen.steps or 1)


def _by_capability(period: Period) -> dict[str, Period]:
    groups: dict[str, Period] = defaultdict(list)
    for seen in period:
        groups[seen.capability].append(seen)
    return dict(groups)


def _too_few(release: Period, window: Period, config: Alerts) -> str:
    return (
        f"Too few to compare: {len(release):,} trials of the release and {len(window):,} sampled traces show it; "
        f"{FEWEST_IN_RELEASE} and {config.min_traces} are needed."
    )
