"""What gate needs to know of a model API. A reply is read as a series of events; a plain one is a series of one."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

from gate.providers.usage import Tokens, read_usage

Fields = dict[str, Any]
Piece = tuple[Hashable, Fields, str]  # which text it is a piece of, and where it stands

DONE = "[DONE]"
ODD_SHAPE = (AttributeError, LookupError, TypeError)  # what a server or an agent sends is no reason to fail the call


@dataclass
class ToolRequest:
    id: str
    tool: str
    args: Any  # parsed, or as text
    # A `built-in` tool is the provider's design and runs in the agent; a `hosted` one runs at the provider.
    kind: Literal["function", "built-in", "hosted"] = "function"
    billed_as: str | None = None  # the kind of tool, where its fee does not go by its name, or it is not hosted
    awaits_approval: bool = False  # it is hosted, and runs in a later reply if the agent agrees

    @property
    def fee(self) -> str | None:
        """The name under which the provider may charge for it."""
        return self.billed_as or (self.tool if self.kind == "hosted" else None)


class ToolResult(NamedTuple):
    id: str
    content: Any
    failed: bool | None = None  # None where the API has no flag for it


class Api:
    """One reply as it is read. The class methods read a request."""

    name: ClassVar[str]
    provider: ClassVar[str]
    paths: ClassVar[tuple[str, ...]] = ()  # patterns, whose one group is the model's name
    conversation: ClassVar[tuple[str, ...]]  # the request's keys that hold it
    tools_key: ClassVar[str] = "tools"
    has_tools: ClassVar[bool] = True
    continued_by: ClassVar[str | None] = None  # the key with which a request names a reply that the provider keeps

    def __init__(self) -> None:
        self.model: str | None = None
        self.fingerprint: str | None = None  # of the provider's configuration
        self.usage: Fields = {}
        self.requests: dict[Hashable, ToolRequest] = {}
        self.results: list[ToolResult] = []  # those that came before the reply's end, as a hosted tool's do
        self.approvals: dict[Hashable, ToolRequest] = {}
        self.fees: set[str] = set()  # for tools whose use shows as no request
        self.error: Any = None
        self.closing = False  # the answer is whole, though its usage may still come
        self.over = False

    @classmethod
    def accepts(cls, request: Fields, model: str | None) -> bool:
        """Another service may have a path of the same name."""
        return model is not None and any(key in request for key in cls.conversation)

    @classmethod
    def hosted_servers(cls, request: Fields) -> Iterator[str]:
        """The address of each MCP server that the provider is asked to call."""
        return iter(())

    @classmethod
    def results_in(cls, request: Fields) -> Iterator[ToolResult]:
        """What the agent tells the model that its tools returned."""
        return iter(())

    def read(self, event: Fields) -> None:
        raise NotImplementedError

    def tokens(self) -> Tokens:
        return read_usage(self.usage)

    def billed_tools(self) -> dict[str, int] | None:
        uses = Counter(each.fee for each in self.requests.values() if isinstance(each.fee, str))
        return {**dict.fromkeys(self.fees, 1), **uses} or None

    def pieces(self, event: Fields) -> Iterator[Piece]:
        """The scraps of text in a stream's event."""
        return iter(())

    def _add_arguments(self, key: Hashable, text: Any) -> None:
        """A stream opens a call with empty arguments, and then spells them out."""
        if text and isinstance(text, str) and (request := self.requests.get(key)):
            request.args = (request.args if isinstance(request.args, str) else "") + text


class SocketApi(Api):
    """One that is spoken over a WebSocket, where requests and replies are messages among others."""

    socket_path: ClassVar[str]

    @classmethod
    def settings_in(cls, message: Fields) -> Fields:
        """What a message of either side sets for the calls to come, such as the model and the tools."""
        return {}

    @classmethod
    def asks(cls, message: Fields) -> bool:
        """Whether the agent's message calls for a reply."""
        raise NotImplementedError

    @classmethod
    def reply_of(cls, event: Fields) -> Hashable | None:
        """Which of the replies under way the server's message is a part of, if of any."""
        raise NotImplementedError

    @classmethod
    def acknowledgement(cls, message: Fields | None) -> Fields | None:
        """For a replay: what an SDK waits for after it has sent this, or with None, after it has connected."""
        return None

    @classmethod
    def without_audio(cls, event: Fields) -> Fields:
        return event


def objects(value: Any) -> list[Fields]:
    """Those of a list. Many fields hold either a list of parts or plain text."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
