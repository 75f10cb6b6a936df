"""What a trial's model calls come to: their cost, and whether the provider is to blame for how it ended."""

from collections.abc import Mapping

from gate.model.base import Json
from gate.model.config import Price
from gate.model.evidence import ModelCall, Trial
from gate.model.model_names import same_model
from gate.model.pricing import price
from gate.providers.errors import PROVIDERS_FAULTS


def settle_costs(trial: Trial, prices: Mapping[str, Price]) -> None:
    """Blocks while the price list is first loaded. What the agent reported of a metered call is not counted twice."""
    metered: list[ModelCall] = []
    unclaimed: list[ModelCall] = []
    repeated: set[int] = set()
    for call in trial.model_calls:
        if not call.reported:
            if call.error is None:
                call.cost_usd = price(call, prices)
                metered.append(call)
                unclaimed.append(call)
            continue
        # An agent reports each call, or those since its last report, or its total.
        groups = ([[each] for each in unclaimed] if call.output_tokens is not None else []) + [unclaimed, metered]
        if group := next((group for group in groups if group and _describes(call, group)), None):
            _fill_in(group, call, prices)
            claimed = set(map(id, group))
            unclaimed = [each for each in unclaimed if id(each) not in claimed]
            repeated.add(id(call))
        else:
            call.cost_usd = price(call, prices)
    if repeated:
        trial.events = [event for event in trial.events if id(event) not in repeated]


def _describes(report: ModelCall, calls: list[ModelCall]) -> bool:
    if any(call.input_tokens is None or call.output_tokens is None for call in calls):
        return len(calls) == 1 and _names(report, calls)
    if report.input_tokens is None and report.output_tokens is None:
        return _names(report, calls)
    given, made = sum(call.input_tokens or 0 for call in calls), sum(call.output_tokens or 0 for call in calls)
    cached = sum((call.cache_read_tokens or 0) + (call.cache_write_tokens or 0) for call in calls)
    # Anthropic's own figure for the input leaves the cache out, and Gemini's for the output the reasoning.
    thinks = all(call.provider == "google" for call in calls) and report.input_tokens == given
    return report.input_tokens in (None, given, given - cached) and (report.output_tokens in (None, made) or thinks)


def _names(report: ModelCall, calls: list[ModelCall]) -> bool:
    return report.model is None or all(same_model(report.model, call.model or "") for call in calls)


def _fill_in(calls: list[ModelCall], report: ModelCall, prices: Mapping[str, Price]) -> None:
    last = calls[-1]
    if last.input_tokens is None or last.output_tokens is None:
        last.input_tokens, last.output_tokens = report.input_tokens, report.output_tokens
        last.cost_usd = price(last, prices)
    if report.cost_usd is not None and all(call.cost_usd is None and not call.unpriced for call in calls):
        for call in calls:
            call.cost_usd = report.cost_usd / len(calls)


def count_skipped_time(trial: Trial, timeout_s: float) -> None:
    """Makes its times what they would have been, had it waited for each shared reply."""
    skips = [(call.ended_s, call.skipped_s) for call in trial.model_calls if call.skipped_s and call.ended_s]
    if not skips:
        return
    # What a stand-in takes is no part of latency.
    paused = [(call.started_s or 0, call.ended_s or 0) for call in trial.sandbox_calls if not call.real]
    own_s = sum(seconds for at, seconds in skips if not any(start <= at <= end for start, end in paused))
    if trial.latency_s is not None and trial.ending != "timeout":
        trial.latency_s = round(max(0, trial.latency_s + own_s), 6)
        if trial.latency_s > timeout_s and trial.ending == "completed":
            trial.ending, trial.error = "timeout", f"the agent would have been stopped after {timeout_s:g} s"
            trial.answer, trial.latency_s = None, timeout_s
    for event in trial.events:
        for name in ("started_s", "ended_s"):
            if (time := getattr(event, name, None)) is not None:
                setattr(event, name, round(time + sum(seconds for at, seconds in skips if at <= time), 5))


def is_providers_fault(call: ModelCall) -> bool:
    return call.error is not None and call.error.kind in PROVIDERS_FAULTS


def blame_provider(trial: Trial, *, went_wrong: bool = False) -> bool:
    """Ends the trial as `provider-error` if it did not get past a fault of the provider's.

    It got past one if the same conversation was answered later. If only another was, the agent may have recovered by
    other means or may have limped on, so that counts against the provider only where the trial `went_wrong`.
    """
    if trial.ending in ("provider-error", "harness-error"):
        return False
    calls = trial.model_calls
    answered = [call for call in calls if not is_providers_fault(call) and (call.ended_s is not None or call.reported)]
    for fault in filter(is_providers_fault, reversed(calls)):
        later = [call for call in answered if (call.started_s or 0) >= (fault.ended_s or 0)]
        if not later or (went_wrong and _conversation(fault) not in map(_conversation, later)):
            assert fault.error
            trial.ending, trial.error = "provider-error", fault.error.message
            return True
    if went_wrong and calls and _was_given_up_on(calls[-1]):
        trial.ending, trial.error = (
            "provider-error",
            f"{calls[-1].model} had not answered when the agent's client gave up",
        )
        return True
    return False


def _was_given_up_on(call: ModelCall) -> bool:
    return bool(request_of(call)) and call.error is None and "status" not in call.reply


def request_of(call: ModelCall) -> dict[str, Json]:
    """The name of its API and model, and hashes of the rest. Empty for a call that was not metered."""
    match call.reply:
        case {"request": dict(request)}:
            return request
    return {}


def _conversation(call: ModelCall) -> object:
    return request_of(call).get("messages")
