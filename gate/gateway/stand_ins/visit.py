"""One request to a mounted address, and the call in the trial that it leads to."""

import json
import re
from dataclasses import dataclass
from http.client import responses as PHRASES
from urllib.parse import parse_qsl

import h11

from gate.gateway.http import OF_ONE_HOP, Headers, Peer
from gate.gateway.mounts import StandIn
from gate.gateway.sender import Sender
from gate.model.base import Json
from gate.model.routes import CREDENTIAL, NO_TRIAL
from gate.sandbox.errors import ToolError
from gate.sandbox.recorded import find_response, respond
from gate.sandbox.replies import unwrap
from gate.sandbox.session import Event, failure

# A header that says for whom a request is made.
_ACCOUNT = re.compile(
    r"(?:.*-)?(?:account|tenant|org|organi[sz]ation|workspace|project|customer|merchant|shop|user|behalf-of)(?:-?id)?"
)


@dataclass
class Visit:
    sender: Sender
    peer: Peer
    program: str
    method: str
    target: str
    headers: Headers
    body: bytes

    async def call(self, stand_in: StandIn, args: Json, request: str, key: str | None = None) -> Event:
        """The call's record. `request` names it there, and `key` is its idempotency key."""
        # As text, so that arguments which cannot be read still make a call on the record.
        text = args if isinstance(args, str) else json.dumps(args)
        question: Event = {"ask": "call", "tool": stand_in.name, "args": text, "request": request, "key": key}
        question["dropped"] = self._unread_headers(stand_in)
        if record := await self.sender.ask_trial(question):
            return dict(record)
        # No trial is running, as during an import. What needs no state can be answered all the same.
        responses = [each.model_dump() for each in stand_in.tool.responses if stand_in.tool.effect == "read"]
        if isinstance(args, dict) and (response := find_response(responses, args, set())):
            record = {}
            try:
                return {"result": unwrap(respond(response, {}, args), record), **record}
            except ToolError as error:
                return {**failure(error), **record}
        self.sender.refuse(request, self.program, NO_TRIAL)
        return failure(ToolError(f"gate does not serve {request} here: {NO_TRIAL}", "closed"))

    def _unread_headers(self, stand_in: StandIn) -> dict[str, Json]:
        """What a real service would act on, for the sides to be compared by. Of a credential, only its name is kept."""
        read = {name.lower() for name in stand_in.tool.headers.values()}
        sent = [(name.decode().lower(), value.decode("latin-1")) for name, value in self.headers if value.strip()]
        query = parse_qsl(self.target.partition("?")[2])
        signs_in = sorted({name for name, _ in (*sent, *query) if CREDENTIAL.fullmatch(name)})
        account = sorted(f"{name}={value}" for name, value in sent if _ACCOUNT.fullmatch(name) and name not in read)
        return {"sign-in headers": signs_in or None, "account headers": account or None}

    async def send(self, status: int, body: bytes = b"", headers: dict[str, str] | None = None) -> None:
        own = {"content-type": "application/json"} if body else {}
        fields = [(name.encode(), value.strip().encode()) for name, value in {**own, **(headers or {})}.items()]
        fields = [field for field in fields if field[0] not in {*OF_ONE_HOP, b"content-length"}]
        if status not in (204, 304):
            fields.append((b"content-length", b"%d" % len(body)))
        data = [] if status in (204, 304) or self.method == "HEAD" else [h11.Data(data=body)]
        head = h11.Response(status_code=status, reason=PHRASES.get(status, ""), headers=fields)
        await self.peer.send(head, *data, h11.EndOfMessage())
