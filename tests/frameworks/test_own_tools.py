"""A framework's own tools, for output, hand-offs, planning and the shell, need nothing in the config."""

import pytest

from tests.model_server import Call, Items, ModelServer
from tests.run.tickets import alone, calls, case, first_trials, suite

pytestmark = pytest.mark.slow

CLOSE, SUMMARY = Call("close_ticket", {"id": "T1"}), {"text": "Closed T1."}
EXACTLY = {"expected_tool_calls": [{"tool": "close_ticket", "args": {"id": "T1"}}], "match": "exact"}
SCHEMA = """
from pydantic import BaseModel

class Summary(BaseModel):
    text: str
"""
LANGCHAIN = """
from langchain.agents import create_agent
from langchain.agents.middleware import TodoListMiddleware
from langchain_anthropic import ChatAnthropic

MODEL = ChatAnthropic(model="claude-sonnet-4-6")

def structured(request, trial):
    MODEL.with_structured_output(Summary, method="function_calling").invoke(request)
    return plans(request, trial)

def plans(request, trial):
    agent = create_agent(MODEL, list(trial.tools), middleware=[TodoListMiddleware()])
    return agent.invoke({"messages": [("user", request)]})["messages"][-1].text
"""
AGENTS_SDK = """
from agents import Agent, Runner, ShellTool, handoff

def hands_off(request, trial):
    desk = Agent("desk", model="gpt-4o", tools=trial.tools)
    front = Agent("front", model="gpt-4o", handoffs=[handoff(desk, tool_name_override="ask_the_desk")])
    return Runner.run_sync(front, request).final_output

def shell(request, trial):
    tools = [*trial.tools, ShellTool(executor=lambda asked: "notes.txt")]
    return Runner.run_sync(Agent("desk", model="gpt-4o", tools=tools), request).final_output
"""
PYDANTIC_AI = """
from pydantic_ai import Agent, ToolOutput

def output(request, trial):
    agent = Agent("openai-chat:gpt-4o", tools=list(trial.tools), output_type=ToolOutput(Summary, name="wrap_up"))
    return agent.run_sync(request).output.text

retries = output
"""
TODOS = Call("write_todos", {"todos": [{"content": "close T1", "status": "pending"}]})
SHELL = Items([{"type": "shell_call", "id": "s", "call_id": "c1", "action": {"commands": ["ls"]}}])
SCENES = {
    "structured": ([CLOSE, "Closed T1."], ["close_ticket"]),
    "plans": ([TODOS, CLOSE, "Closed T1."], ["write_todos", "close_ticket"]),
    "hands_off": ([Call("ask_the_desk"), CLOSE, "Closed T1."], ["close_ticket"]),
    "shell": ([SHELL, CLOSE, "Closed T1."], ["shell", "close_ticket"]),
    "output": ([CLOSE, Call("wrap_up", SUMMARY)], ["close_ticket"]),
    "retries": ([CLOSE, Call("wrap_up", {}), Call("wrap_up", SUMMARY)], ["close_ticket"]),
}


def script(seen):
    return Call("Summary", SUMMARY) if seen.tools == ["Summary"] else SCENES[seen.request][0][len(seen.results)]


@pytest.mark.parametrize(
    ("code", "names"),
    [(LANGCHAIN, ["structured", "plans"]), (AGENTS_SDK, ["hands_off", "shell"]), (PYDANTIC_AI, ["output", "retries"])],
    ids=["langchain", "openai-agents", "pydantic-ai"],
)
def test_they_pass_and_only_those_that_do_work_are_steps(repo, code, names):
    cases = [
        case(
            name,
            expected={**EXACTLY, "match": "set" if name == "shell" else "exact", "max_steps": len(SCENES[name][1])},
        )
        for name in names
    ]
    with ModelServer(script) as server:
        body = "return globals()[request](request, trial)"
        repo.commit(suite(body, cases, top=SCHEMA + code, agent={"env": server.env}))
        done = alone(repo)
    assert done.returncode == 0, done.stdout + done.stderr
    paths = {name: [call["tool"] for call in calls(trial)] for name, trial in first_trials(repo).items()}
    assert paths == {name: SCENES[name][1] for name in names}
