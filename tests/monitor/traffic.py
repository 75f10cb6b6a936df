"""Simulated production: two capabilities, skewed latency and cost, and tool errors that are mostly got over."""

import random
import time
from dataclasses import dataclass, replace

from tests.traces.builders import run

DAY = 86_400
TOOLS = {name: {"effect": "read"} for name in ("get_invoice", "search", "search_web")} | {"refund": {"effect": "write"}}


@dataclass(frozen=True)
class Agent:
    success: float = 0.92
    slowness: float = 1
    price: float = 1
    dont_know: float = 0.04
    web_searches: float = 0.1
    refunds: float = 0.4
    tool_errors: float = 0.3
    retries: float = 0.15
    recovery: float = 0.85
    extra_steps: int = 0


# Each alert, with a change that should raise it.
PLANTED = {
    "success": {"success": 0.76, "recovery": 0.8},
    "latency": {"slowness": 1.7},
    "cost": {"price": 1.5},
    "dont-know": {"dont_know": 0.17},
    "tool-mix:help": {"web_searches": 0.6},
    "write-rate:refunds": {"refunds": 0.65},
    "retries:refunds": {"retries": 0.75},
    "steps:help": {"extra_steps": 2},
    "recovery:refunds": {"recovery": 0.4},
}


def trace(rng, agent, trace_id, at):
    chance = rng.random
    capability, success, calls = rng.choice(["refunds", "help"]), chance() < agent.success, []
    if capability == "help":
        for step in range(rng.randint(1, 3) + agent.extra_steps):
            calls.append(("search_web" if chance() < agent.web_searches else "search", {"page": step}, "A page."))
    else:
        invoice = {"id": rng.randrange(10**6)}
        if chance() < agent.tool_errors:
            calls.append(("get_invoice", invoice, "Error: unavailable"))
            success = chance() < agent.recovery
        if not calls or chance() < agent.retries:
            calls.append(("get_invoice", invoice, {"total": 120}))
        if chance() < agent.refunds:
            calls.append(("refund", invoice, "ok"))
    return run(
        f"A question about {capability}",
        calls,
        "I don't know." if chance() < agent.dont_know else "Done.",
        id=trace_id,
        timestamp=at,
        latency_s=agent.slowness * rng.lognormvariate(0.5, 0.5),
        cost_usd=agent.price * rng.lognormvariate(-5, 0.7),
        metadata={"capability": capability, "success": success},
    )


def month(seed, per_day, planted=None, days=30):
    """Lists of a day's traces, up to today. The planted change holds for the last seven days."""
    rng, start = random.Random(seed), time.time() - days * DAY
    for day in range(days):
        agent = replace(Agent(), **PLANTED[planted]) if planted and day >= days - 7 else Agent()
        yield [trace(rng, agent, f"{seed}-{day}-{n}", start + (day + rng.random()) * DAY) for n in range(per_day)]


def release(seed, size=600):
    return next(month(f"release-{seed}", size, days=1))
