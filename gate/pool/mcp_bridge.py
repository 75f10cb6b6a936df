"""Serves each trial's sandbox over MCP, at `/PORT/TOKEN/mcp`, by passing calls on to that trial's own endpoint.

A worker starts it as a program, and reads its port from the first line that it prints.
"""

import asyncio
import contextlib
import http.client
import json
import socket
from typing import Any
from urllib.parse import quote

import uvicorn
from mcp import types
from mcp.server import Server
from mcp.server.context import ServerRequestContext

Context = ServerRequestContext[Any, Any]


async def list_tools(context: Context, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
    listing = await _ask_trial(context, "GET", "tools")
    return types.ListToolsResult(
        tools=[
            types.Tool(
                name=tool["name"],
                description=tool["description"],
                input_schema=tool["parameters"],
                annotations=types.ToolAnnotations(read_only_hint=tool["read_only"], idempotent_hint=tool["idempotent"]),
            )
            for tool in listing["tools"]
        ]
    )


async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
    reply = await _ask_trial(context, "POST", f"tools/{quote(params.name, safe='')}", params.arguments or {})
    failed = "error" in reply
    value = reply if failed else reply["result"]
    return types.CallToolResult(
        content=[types.TextContent(text=value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))],
        structured_content=value if isinstance(value, dict) else None,
        is_error=failed,
    )


async def _ask_trial(context: Context, method: str, route: str, body: Any = None) -> Any:
    assert context.request
    trial = context.request.path_params

    def ask() -> Any:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", trial["port"])) as connection:
            connection.request(method, f"/{trial['token']}/{route}", None if body is None else json.dumps(body))
            return json.load(connection.getresponse())

    return await asyncio.to_thread(ask)


def main() -> None:
    server: Server[Any] = Server("gate-sandbox", on_list_tools=list_tools, on_call_tool=call_tool)
    app = server.streamable_http_app(
        streamable_http_path="/{port:int}/{token}/mcp", json_response=True, stateless_http=True
    )
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(app, log_level="error", ws="none")
    config.load()
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main()
