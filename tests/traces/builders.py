"""Small recorded runs, written as each exporter writes them."""

import json

from gate.model.evidence import Trial
from gate.traces.read import read_trials
from tests.support import write_files


def messages(request, calls=(), answer="Done."):
    """OpenAI chat messages. Each call is (tool, arguments, result)."""
    said = [{"role": "user", "content": request}]
    for number, (tool, args, result) in enumerate(calls):
        function = {"name": tool, "arguments": json.dumps(args)}
        said.append({"role": "assistant", "content": None, "tool_calls": [{"id": f"c{number}", "function": function}]})
        content = result if isinstance(result, str) else json.dumps(result)
        said.append({"role": "tool", "tool_call_id": f"c{number}", "content": content})
    return [*said, {"role": "assistant", "content": answer}]


def run(request, calls=(), answer="Done.", **fields):
    return {"messages": messages(request, calls, answer), **fields}


def span(trace, name, start, end, parent="root", status=None, **attributes):
    """A flat gen_ai span. In an attribute's name, `__` stands for a dot."""
    return {
        "trace_id": trace,
        "span_id": name,
        "parent_span_id": None if name == parent else parent,
        "name": name,
        "start_time": 1_790_000_000 + start,
        "end_time": 1_790_000_000 + end,
        "status": status or {"code": "OK"},
        "attributes": {"gen_ai." + key.replace("__", "."): value for key, value in attributes.items()},
    }


def tool_span(trace, name, start, tool, args=None, result=None, **more):
    content = {"tool__call__arguments": json.dumps(args), "tool__call__result": result} if args is not None else {}
    return span(trace, name, start, start + 0.5, operation__name="execute_tool", tool__name=tool, **content, **more)


def read(folder, content, name="runs.jsonl"):
    """The trials, and the problems."""
    if isinstance(content, bytes):
        (folder / name).write_bytes(content)
    else:
        write_files(folder, {name: content})
    items = list(read_trials(folder / name))
    return [item for item in items if isinstance(item, Trial)], [item for item in items if not isinstance(item, Trial)]
