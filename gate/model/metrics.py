"""The one table of per-trial figures, for case budgets, suite limits, growth, drift and charts."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    name: str  # as in `Grade.metrics` and under `growth:`
    label: str
    key: str  # with its unit, as in `max_KEY` on a case and `mean_KEY` under `limits:`
    rule: str | None  # the finding for a case that is over its `max_KEY`
    pattern: str = "{}"
    decimals: int = 2  # of a figure below 1; larger ones get fewer

    def show(self, value: float | None) -> str:
        if value is None:
            return "unknown"
        size = abs(value)
        decimals = self.decimals if size < 1 else 2 if size < 10 or self.name == "cost" else 1 if size < 100 else 0
        number = f"{value:,.{decimals}f}"
        return self.pattern.format(number.rstrip("0").rstrip(".") if decimals and self.pattern == "{}" else number)


METRICS = {
    metric.name: metric
    for metric in (
        Metric("steps", "Steps", "steps", "max-steps"),
        Metric("model_calls", "Model calls", "model_calls", "max-model-calls"),
        Metric("tokens", "Tokens", "tokens", "max-tokens"),
        Metric("cost", "Cost", "cost_usd", "max-cost", "${}", 4),
        Metric("latency", "Latency", "latency_s", "max-latency", "{} s", 3),
        Metric("unnecessary_calls", "Unnecessary calls", "unnecessary_calls", None),
        Metric("clarifying_questions", "Clarifying questions", "clarifying_questions", None),
    )
}
