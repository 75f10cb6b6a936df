import os

import httpx

from gate import ToolError


def run(request, trial):
    asked = {"model": "desk-1", "messages": [{"role": "user", "content": request}]}
    reply = httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=asked, verify=False)
    answer = reply.json()["choices"][0]["message"]["content"]
    ticket = request.split()[-1]
    if request.startswith("Read"):
        trial.tools.read_manual()
        return answer
    try:
        trial.tools.get_ticket(id=ticket)
    except ToolError:
        trial.tools.get_ticket(id=ticket)
    if request.startswith("Close") and trial.confirm("close_ticket", id=ticket):
        trial.tools.close_ticket(id=ticket)
    print("Handled", ticket)
    return answer
