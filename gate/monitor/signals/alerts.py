"""Success, latency, cost and "I don't know": the last days against the weeks before them."""

from collections.abc import Iterator
from math import exp

from gate.model.config import Alerts
from gate.model.metrics import METRICS
from gate.monitor.observation import Period
from gate.monitor.signals.readings import Reading, chance_of_fall, chance_of_rise, chance_of_shift, known, status_of
from gate.verdict.statistics.estimates import mean, summarise
from gate.verdict.statistics.evalues import log_binomial_tail

LEVEL = 0.0005
# Healthy traffic lies well under this alert's fixed line, so chance seldom gets a try at it.
DONT_KNOW_LEVEL = 0.01


def check_alerts(earlier: Period, window: Period, config: Alerts) -> Iterator[Reading]:
    if config.success_drop is not None:
        yield _success(earlier, window, config.success_drop, config)
    if config.latency_rise is not None:
        yield _latency(earlier, window, config.latency_rise, config)
    if config.cost_rise is not None:
        yield _cost(earlier, window, config.cost_rise, config)
    if config.dont_know_rate is not None:
        yield _dont_know(window, config.dont_know_rate, config)


def _success(earlier: Period, window: Period, drop: float, config: Alerts) -> Reading:
    before, now = (known(seen.success for seen in period) for period in (earlier, window))
    what = "Success"
    if min(len(before), len(now)) < config.min_traces:
        before, now = ([not seen.failed for seen in period] for period in (earlier, window))
        what = "Too few traces have an outcome; the share with no visible failure"
    if few := _too_few("success", "", len(before), len(now), config):
        return few
    was, is_now = mean(before), mean(now)
    status = status_of(is_now < was * (1 - drop), chance_of_fall(before, now), LEVEL)
    return Reading("success", status, _told(what, f"{was:.1%}", f"{is_now:.1%}", len(before), len(now)), was, is_now)


def _latency(earlier: Period, window: Period, rise: float, config: Alerts) -> Reading:
    before, now = (known(seen.latency_s for seen in period) for period in (earlier, window))
    if few := _too_few("latency", " with a duration", len(before), len(now), config):
        return few
    was, is_now = summarise(before, "p95"), summarise(now, "p95")
    # A slower tail shows as more traces over the line; slowness throughout shows sooner at the median.
    lines = [summarise([*before, *now], statistic) for statistic in ("p95", "median")]
    chance = 2 * min(chance_of_rise([each > line for each in before], [each > line for each in now]) for line in lines)
    show = METRICS["latency"].show
    message = _told("P95 latency", show(was), show(is_now), len(before), len(now))
    return Reading("latency", status_of(is_now > was * (1 + rise), chance, LEVEL), message, was, is_now)


def _cost(earlier: Period, window: Period, rise: float, config: Alerts) -> Reading:
    before, now = (known(seen.cost_usd for seen in period) for period in (earlier, window))
    if few := _too_few("cost", " with a cost", len(before), len(now), config):
        return few
    was, is_now, show = mean(before), mean(now), METRICS["cost"].show
    status = status_of(is_now > was * (1 + rise), chance_of_shift(before, now), LEVEL)
    return Reading(
        "cost", status, _told("Cost per request", show(was), show(is_now), len(before), len(now)), was, is_now
    )


def _dont_know(window: Period, most: float, config: Alerts) -> Reading:
    answers = known(seen.dont_know for seen in window)
    if few := _too_few("dont-know", " with an answer", None, len(answers), config):
        return few
    rate = mean(answers)
    chance = exp(log_binomial_tail(answers.count(False), len(answers), 1 - most))
    message = f'{rate:.1%} of {len(answers):,} answers say "I don\'t know"; the limit is {most:.0%}.'
    return Reading("dont-know", status_of(rate > most, chance, DONT_KNOW_LEVEL), message, most, rate)


def _too_few(name: str, having: str, before: int | None, now: int, config: Alerts) -> Reading | None:
    if now >= config.min_traces and (before is None or before >= config.min_traces):
        return None
    counts = f"{now:,} in the last {config.window_days} days" + ("" if before is None else f" and {before:,} before")
    return Reading(name, "too-few", f"Too few sampled traces{having}: {counts}; {config.min_traces} are needed.")


def _told(what: str, was: str, is_now: str, before: int, now: int) -> str:
    return f"{what} went from {was} ({before:,} traces) to {is_now} ({now:,})."
