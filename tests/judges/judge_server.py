"""An OpenAI-compatible server that answers DeepEval's questions by a rule that the test gives."""

import json

from tests.loopback import Loopback


class JudgeServer(Loopback):
    """`rule(prompt)` gives a score from 0 to 1, a raw reply as text, or a (status, body) pair.

    `replies` holds fixed replies by the name of DeepEval's schema.
    """

    def __init__(self, rule=lambda prompt: 1):
        super().__init__()
        self.rule = rule
        self.replies = {}
        self.thinks = 0  # tokens that only the total counts
        self.refuses = ()
        self.url = f"{self.address}/v1"

    @property
    def prompts(self):
        return [request.json["messages"][-1]["content"] for request in self.requests]

    def answer(self, request):
        if request.path != "/v1/chat/completions":
            return 404, {"error": {"message": "no such route"}}
        body = request.json
        for setting in self.refuses:
            if setting in body:
                return 400, {"error": {"message": f"Unsupported parameter: '{setting}'", "param": setting}}
        prompt = body["messages"][-1]["content"]
        schema = body["response_format"]["json_schema"]["name"] if "response_format" in body else "ReasonScore"
        reply = self.rule(prompt)
        if isinstance(reply, tuple):
            return reply
        text = (
            reply if isinstance(reply, str) else json.dumps(self.replies.get(schema) or _reply(schema, reply, prompt))
        )
        return 200, {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "created": 0,
            "model": body["model"],
            "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}],
            "usage": {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100 + self.thinks},
        }


def _reply(schema, score, prompt):
    """A metric asks in several steps. The first ones hand their prompt on, so that the rule sees the evidence."""
    return {
        "ReasonScore": {"score": score * 10, "reason": "as the rule says"},
        "TaskAndOutcome": {"task": "the request", "outcome": prompt},
        "TaskCompletionVerdict": {"verdict": score, "reason": "as the rule says"},
        "Truths": {"truths": [prompt]},
        "Claims": {"claims": [prompt]},
        "Statements": {"statements": [prompt]},
        "Verdicts": {"verdicts": [{"verdict": "yes" if score >= 0.5 else "no", "reason": "as the rule says"}]},
    }.get(schema, {"score": score, "task": "the request", "reason": "as the rule says"})
