"""What a model call cost."""

from collections.abc import Mapping

from gate.model.config import Price
from gate.model.evidence import ModelCall


def price(call: ModelCall, overrides: Mapping[str, Price] | None = None) -> float | None:
    """US dollars, or None where the model or its usage is unknown."""
    if call.cost_usd is not None:
        return call.cost_usd
    if call.model is None or call.input_tokens is None or call.output_tokens is None:
        return None
    read, written = call.cache_read_tokens or 0, call.cache_write_tokens or 0
    if own := (overrides or {}).get(call.model):
        return (
            (call.input_tokens - read - written) * own.input
            + read * (own.input if own.cache_read is None else own.cache_read)
            + written * (own.input if own.cache_write is None else own.cache_write)
            + call.output_tokens * own.output
        ) / 1e6

    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=call.input_tokens,
        output_tokens=call.output_tokens,
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
    # A gateway speaks one provider's protocol and serves another's models.
    for provider in dict.fromkeys((call.provider, None)):
        try:
            return float(calc_price(usage, call.model, provider_id=provider).total_price)
        except (LookupError, ValueError):
            continue
    return None
