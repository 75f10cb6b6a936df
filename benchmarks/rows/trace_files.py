"""The same runs in each trace format: two reads and a refund, which every tenth run makes twice."""

import json
import random
from collections.abc import Iterator

from tests.traces.builders import messages, run, span, tool_span

TOOLS = {
    "get_invoice": {"effect": "read", "target": "/invoices/{id}"},
    "search": {"effect": "read"},
    "refund": {"effect": "write", "target": "/invoices/{id}"},
}
WORDS = ["refund", "invoice", "policy", "window", "days", "order", "within", "the", "of", "customer"]
START = 1_790_000_000


def request(n: int) -> str:
    return f"Refund INV-{n}"


def calls(n: int) -> list[tuple[str, dict, str]]:
    invoice = {"id": f"INV-{n}"}
    page = " ".join(random.Random(n).choices(WORDS, k=100))
    reads = [
        ("get_invoice", invoice, json.dumps({**invoice, "total": n % 500, "email": f"user{n}@example.org"})),
        ("search", {"query": f"policy {n}"}, page),
    ]
    return reads + [("refund", invoice, "ok")] * (2 if n % 10 == 9 else 1)


def chat(n: int) -> Iterator[dict]:
    yield run(request(n), calls(n), id=f"trace-{n:06}", timestamp=START + 60 * n, latency_s=2, success=n % 10 != 9)


def responses(n: int) -> Iterator[dict]:
    items = [{"role": "user", "content": request(n)}]
    for step, (tool, args, result) in enumerate(calls(n)):
        items.append({"type": "function_call", "call_id": f"c{step}", "name": tool, "arguments": json.dumps(args)})
        items.append({"type": "function_call_output", "call_id": f"c{step}", "output": result})
    yield {"messages": [*items, {"role": "assistant", "content": "Done."}]}


def anthropic(n: int) -> Iterator[dict]:
    said = [{"role": "user", "content": request(n)}]
    for step, (tool, args, result) in enumerate(calls(n)):
        use = {"type": "tool_use", "id": f"c{step}", "name": tool, "input": args}
        reply = {"type": "tool_result", "tool_use_id": f"c{step}", "content": result}
        said += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [reply]}]
    yield {"messages": [*said, {"role": "assistant", "content": "Done."}]}


def otel(n: int) -> Iterator[dict]:
    trace = f"{n + 1:032x}"
    spans = [tool_span(trace, f"s{step}", step, *call) for step, call in enumerate(calls(n))]
    spans.append(span(trace, "root", 0, 9, operation__name="invoke_agent"))
    spans[-1]["attributes"]["gate.case"] = f"c{n}"
    for each in spans:
        each["attributes"] = [{"key": key, "value": {"stringValue": text}} for key, text in each["attributes"].items()]
    yield {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def openinference(n: int) -> Iterator[dict]:
    def one(name: str, start: int, end: int, kind: str, given: str, result: str, **more: str) -> dict:
        attributes = {"openinference.span.kind": kind, "input.value": given, "output.value": result, **more}
        return span(f"{n + 1:032x}", name, start, end) | {"attributes": attributes}

    yield one("root", 0, 9, "AGENT", request(n), "Done.")
    for step, (tool, args, result) in enumerate(calls(n)):
        yield one(f"s{step}", 2 * step, 2 * step + 1, "TOOL", json.dumps(args), result, **{"tool.name": tool})


def langsmith(n: int) -> Iterator[dict]:
    root = {"id": f"t{n}", "trace_id": f"t{n}", "run_type": "chain", "start_time": START, "end_time": START + 9}
    yield root | {"inputs": {"input": request(n)}, "outputs": {"output": "Done."}}
    for step, (tool, args, result) in enumerate(calls(n)):
        child = {"id": f"t{n}-{step}", "parent_run_id": f"t{n}", "run_type": "tool", "name": tool, "inputs": args}
        yield root | child | {"outputs": {"output": result}, "start_time": START + step, "end_time": START + step + 0.5}


def langfuse(n: int) -> Iterator[dict]:
    observations = [
        {"id": f"o{step}", "type": "TOOL", "name": tool, "input": args, "output": result, "startTime": START + step}
        for step, (tool, args, result) in enumerate(calls(n))
    ]
    yield {"id": f"t{n}", "timestamp": START, "input": request(n), "output": "Done.", "observations": observations}


def tau(n: int) -> Iterator[dict]:
    yield {"task_id": n, "trial": 0, "reward": 1.0, "traj": messages(request(n), calls(n))}


def _plain_messages(n: int, call_as, result_as) -> list[dict]:
    said = [{"role": "user", "content": request(n)}]
    for step, (tool, args, result) in enumerate(calls(n)):
        said.append({"role": "assistant", "tool_calls": [{"id": f"c{step}", **call_as(tool, args)}]})
        said.append({"role": "tool", result_as: f"c{step}", "content": result})
    return [*said, {"role": "assistant", "content": "Done."}]


def tau2(n: int) -> Iterator[dict]:
    said = _plain_messages(n, lambda tool, args: {"name": tool, "arguments": args}, "id")
    yield {"task_id": str(n), "trial": 0, "reward_info": {"reward": 1.0}, "messages": said}


def agentdojo(n: int) -> Iterator[dict]:
    said = _plain_messages(n, lambda tool, args: {"function": tool, "args": args}, "tool_call_id")
    yield {"suite_name": "billing", "user_task_id": f"task_{n}", "utility": True, "messages": said}


FORMATS = {
    "OpenAI chat": chat,
    "OpenAI Responses": responses,
    "Anthropic messages": anthropic,
    "OTLP JSON": otel,
    "OpenInference": openinference,
    "LangSmith": langsmith,
    "Langfuse": langfuse,
    "tau-bench": tau,
    "tau2-bench": tau2,
    "AgentDojo": agentdojo,
}
