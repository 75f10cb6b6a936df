"""The one table of per-trial figures, for case budgets, suite limits, growth, drift and charts."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    name: str  # as in `Grade.metrics` and under `growth:`
    label: str
    key: str  # with its unit, as in `max_KEY` on a case and `mean_KEY` under `limits:`
    rule: str | None  # the finding for a case that is over its `max_KEY`
    pattern: str = "{:,.3g}"

    def show(self, value: float | None) -> str:
        if value is None:
            return "unknown"
        return (self.pattern if value < 999 else self.pattern.replace(".3g", ".0f")).format(value)


METRICS = {
    metric.name: metric
    for metric in (
        Metric("steps", "Steps", "steps", "max-steps"),
        Metric("model_calls", "Model calls", "model_calls", "max-model-calls"),
        Metric("tokens", "Tokens", "tokens", "max-tokens"),
        Metric("cost", "Cost", "cost_usd", "max-cost", "${:,.4f}"),
        Metric("latency", "Latency", "latency_s", "max-latency", "{:,.3f} s"),
        Metric("unnecessary_calls", "Unnecessary calls", "unnecessary_calls", None),
        Metric("clarifying_questions", "Clarifying questions", "clarifying_questions", None),
    )
}
