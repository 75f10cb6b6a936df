"""An OpenAI-compatible server for the scripted model. `python model_server.py gate run` runs a command against it."""

import argparse
import json
import os
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from scripted_model import reply

EMPTY_CLAIM = "It says that it has refunded, but it made no refund."


def judge(question, prompt):
    """DeepEval's two questions for TaskCompletion. This stand-in knows one fault: a refund that is only claimed."""
    if question == "TaskAndOutcome":
        only_claimed = "I have refunded" in prompt and "issue_refund" not in prompt
        return {"task": "Help the customer.", "outcome": EMPTY_CLAIM if only_claimed else "It answered."}
    return (
        {"verdict": 0, "reason": EMPTY_CLAIM} if EMPTY_CLAIM in prompt else {"verdict": 1, "reason": "No fault seen."}
    )


def complete(request):
    if "response_format" in request:
        answer = json.dumps(judge(request["response_format"]["json_schema"]["name"], json.dumps(request["messages"])))
    else:
        answer = reply(request["messages"])
    message = {"role": "assistant", "content": answer}
    if not isinstance(answer, str):
        function = {"name": answer[0], "arguments": json.dumps(answer[1])}
        call = {"id": f"call_{uuid.uuid4().hex[:12]}", "type": "function", "function": function}
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
    read, written = (len(json.dumps(text)) // 4 for text in (request, message))  # about four characters a token
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex[:12]}",
        "object": "chat.completion",
        "created": 0,
        "model": "scripted",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}],
        "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.dumps(complete(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8765, help="0 takes any free one; default: 8765")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="without one, it serves until it is stopped")
    options = parser.parse_args()
    server = Server(("127.0.0.1", options.port), Handler)
    url = f"http://127.0.0.1:{server.server_port}/v1"
    variables = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none-is-needed", "SUPPORT_MODEL": "scripted"}
    if not options.command:
        print("export", *(f"{name}={value}" for name, value in variables.items()), flush=True)
        server.serve_forever()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.exit(subprocess.call(options.command, env={**os.environ, **variables}))
