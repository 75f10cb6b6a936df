"""What a model call cost."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from gate.model.config import Price
from gate.model.evidence import ModelCall, Trial
from gate.model.model_names import REGION, family, same_model

_BEDROCK_ARN = r"^arn:[\w-]+:bedrock:.*:(?:foundation-model|inference-profile)/"
_LISTED_FEES = {"web_search": "web_searches", "google_search": "web_searches", "file_search": "storage_searches"}


def add_prices(trial: Trial, prices: Mapping[str, Price]) -> None:
    for call in trial.model_calls:
        call.cost_usd = price(call, prices)


def price(call: ModelCall, overrides: Mapping[str, Price] | None = None) -> float | None:
    """US dollars, or None where the model, its usage or a tool's fee is unknown. It notes such tools on the call."""
    if call.cost_usd is not None:
        return call.cost_usd
    if (tokens := _of_tokens(call, overrides)) is None:
        return None
    fees = {tool: _fee(call, tool, uses, overrides or {}) for tool, uses in (call.billed_tools or {}).items()}
    call.unpriced = [tool for tool, fee in fees.items() if fee is None] or None
    return None if call.unpriced else tokens + sum(fee or 0 for fee in fees.values())


def _fee(call: ModelCall, tool: str, uses: int, overrides: Mapping[str, Price]) -> float | None:
    if tool in overrides and (own := overrides[tool].per_call) is not None:
        return own * uses
    unit = next((unit for name, unit in _LISTED_FEES.items() if tool.startswith(name)), None)
    return _list_price(call, call.model or "", **{unit: uses}) if unit else None


def _of_tokens(call: ModelCall, overrides: Mapping[str, Price] | None) -> float | None:
    if call.model is None or call.input_tokens is None or call.output_tokens is None:
        return None
    read, written = call.cache_read_tokens or 0, call.cache_write_tokens or 0
    if read + written > call.input_tokens:
        return None
    output = call.output_tokens + (call.unlisted_tokens or 0)
    reply = call.reply if isinstance(call.reply, dict) else {}
    if overrides and (own := next(filter(None, map(overrides.get, _names(call, call.model))), None)):
        return (own.per_call or 0) + (
            (call.input_tokens - read - written) * own.input
            + read * (own.input if own.cache_read is None else own.cache_read)
            + written * (own.input if own.cache_write is None else own.cache_write)
            + output * own.output
        ) / 1e6

    if reply.get("audio"):  # the rate for text would be far too low
        return None
    cached = {"cache_read_tokens": read, "cache_write_tokens": written}
    return _list_price(call, call.model, input_tokens=call.input_tokens, output_tokens=output, **cached)


def _list_price(call: ModelCall, name: str, **usage: int) -> float | None:
    from genai_prices import Usage, calc_price

    for model, where in _listings(_name_on_the_list(call, name), call.provider):
        try:
            found = calc_price(Usage(**usage), model, **where)
        except (LookupError, ValueError):
            continue
        # An entry with no rates prices everything at 0.
        priced = found.total_price or model.endswith(":free") or not (call.input_tokens or call.output_tokens)
        if priced and _is_listed_as(model.lower(), found.model):
            return float(found.total_price)
    return None


def _names(call: ModelCall, model: str) -> Iterator[str]:
    """A team writes the name that it asks for, and the provider answers with a dated one."""
    yield model
    match call.reply:
        case {"request": {"model": str(asked)}}:
            yield asked
    yield family(model)
    yield f"{family(model)}-latest"


def _name_on_the_list(call: ModelCall, model: str) -> str:
    """Bedrock's price goes by the id that was asked for, which says where the model is served."""
    match call.reply:
        case {"request": {"model": str(asked)}} if same_model(id := re.sub(_BEDROCK_ARN, "", asked), model):
            return id if re.match(rf"{REGION}|anthropic\.", id) else model
    return re.sub(_BEDROCK_ARN, "", model)


def _listings(model: str, provider: str | None) -> Iterator[tuple[str, dict[str, Any]]]:
    if provider:
        yield model, {"provider_api_url": f"https://{provider}"} if "." in provider else {"provider_id": provider}
    if re.match(rf"{REGION}|anthropic\.", model):
        yield model, {"provider_id": "aws"}
    # A gateway speaks one provider's protocol and serves another's models.
    yield model, {}
    maker, _, name = model.partition("/")
    if name:
        yield name, {} if maker == "models" else {"provider_id": maker}


def _is_listed_as(model: str, entry: Any) -> bool:
    """The list matches by prefix, which would give a model newer than the list the price of an older one."""
    if model.startswith("ft:"):  # the rest of a fine-tuned model's name is its owner's
        return True
    return family(entry.id.lower()) == family(model) or _spells_out(entry.match, model)


def _spells_out(clause: Any, model: str) -> bool:
    ((kind, value),) = vars(clause).items()
    if isinstance(value, list):
        return any(_spells_out(each, model) for each in value)
    if kind == "regex":
        return re.fullmatch(value, model) is not None
    return family(value.lower()) == family(model)
