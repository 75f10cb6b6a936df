"""Keeps other sites out of the dashboard, and the dashboard's pages off other sites.

It must stand in front of Streamlit, which answers a foreign origin by asking an outside service for its own address.
"""

from collections.abc import Iterable
from ipaddress import ip_address

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

POLICY = (
    "default-src 'self' data: blob: 'unsafe-inline' 'wasm-unsafe-eval'; "
    "base-uri 'self'; form-action 'self'; frame-ancestors 'none'"
)


class Guard:
    def __init__(self, site: ASGIApp, hosts: Iterable[str]) -> None:
        self._site = site
        self._names = {"localhost", *(_name(host) for host in hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(
                    {"Content-Security-Policy": POLICY, "Referrer-Policy": "same-origin"}
                )
            await send(message)

        refusal = None if scope["type"] == "lifespan" else self._refusal(Headers(scope=scope))
        if refusal is None:
            await self._site(scope, receive, send_with_policy)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await PlainTextResponse(refusal, 403)(scope, receive, send)

    def _refusal(self, headers: Headers) -> str | None:
        host = headers.get("host", "")
        # Any site can point a name of its own at this machine; it cannot do that with an address.
        if _name(host) not in self._names and not _is_address(_name(host)):
            return "The dashboard does not go by this name. To allow it, start `gate dashboard --allow-host NAME`."
        if headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            return "The dashboard answers only its own pages. A proxy must pass the Host header on unchanged."
        return None


def _name(host: str) -> str:
    """Without the port."""
    return (host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]).lower()


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True
