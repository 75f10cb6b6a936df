"""Whose fault a failed model call is."""

import re
from typing import Any

# The one other kind is `bad-request`, which is the agent's.
PROVIDERS_FAULTS = ("rate-limited", "server-error", "unreachable", "unauthorized")

_KINDS = {401: "unauthorized", 402: "unauthorized", 403: "unauthorized", 408: "server-error", 429: "rate-limited"}
# Gemini says 400 for a bad key, and Anthropic for an account with no credit.
_NO_ACCESS = re.compile(r"API key (not valid|expired)|credit balance|billing|usage limit", re.IGNORECASE)
_LONGEST_MESSAGE = 2000


def error_of(status: int, body: Any, host: str) -> dict[str, str]:
    detail = body if isinstance(body, dict) else {"message": body}
    message = detail.get("message") or detail.get("detail")
    said = " ".join(message.split()) if isinstance(message, str) else ""
    if len(said) > _LONGEST_MESSAGE:  # whole words only: half a secret would escape masking
        said = said[:_LONGEST_MESSAGE].rpartition(" ")[0]
    what = f"answered {status}" if status >= 300 else "sent an error"
    if status < 300:  # the error came inside the reply
        status = detail["code"] if type(detail.get("code")) is int else _status_by_name(detail)
    if status == 400 and _NO_ACCESS.search(said):
        status = 401
    kind = _KINDS.get(status, "server-error" if status >= 500 else "bad-request")
    return {"kind": kind, "message": f"{host} {what}" + (f": {said}" if said else "")}


def _status_by_name(detail: dict[str, Any]) -> int:
    name = f"{detail.get('type')} {detail.get('code')}".lower()
    if re.search("rate_limit|quota|throttling|resource_exhausted", name):
        return 429
    return 400 if re.search("invalid|validation|context_length|too_large|content_", name) else 500
