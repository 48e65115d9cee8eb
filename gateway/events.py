"""The vocabulary of a run, and the fold that turns its events into the state so far."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct

EndStatus = Literal["completed", "failed", "cancelled", "interrupted"]
Status = Literal["running"] | EndStatus


class _Event(Struct, tag_field="type", omit_defaults=True, kw_only=True, gc=False):
    source: str | None = None


class Meta(_Event, tag="meta"):
    """Always first."""

    run_id: str
    thread_id: str
    started_at: str
    #: What a route's client chose, such as a message id, and expects to hear back.
    client: dict[str, Any] | None = None


class Text(_Event, tag="text"):
    """A piece of the answer."""

    content: str


class Thinking(_Event, tag="thinking"):
    """A piece of the model's reasoning."""

    content: str


class ToolStart(_Event, tag="tool_start", rename="camel"):
    """A tool call begins."""

    tool_call_id: str
    tool_name: str


class ToolArgs(_Event, tag="tool_args", rename="camel"):
    """A piece of a tool call's arguments."""

    tool_call_id: str
    content: str


class ToolEnd(_Event, tag="tool_end", rename="camel"):
    """A tool call is over. It may come without a start."""

    tool_call_id: str
    tool_name: str
    result: Any = None


class Reference(_Event, tag="reference"):
    """The sources so far; replaces the one before."""

    content: str


class Recommend(_Event, tag="recommend"):
    """Suggested follow-ups; replaces the one before."""

    content: str


class Progress(_Event, tag="progress"):
    """A step of a task is done."""

    node: str
    completed: int
    total: int


class Result(_Event, tag="result"):
    """A task's outcome. `cached` says that the upstream answered from its cache."""

    result: Any
    cached: bool = False


class Usage(_Event, tag="usage"):
    """Tokens used so far; replaces the one before."""

    input_tokens: int
    output_tokens: int


class Custom(_Event, tag="custom"):
    """Whatever the vocabulary has no word for."""

    name: str
    data: Any


class SourceEnd(_Event, tag="source_end"):
    """One of several sources has ended."""

    status: EndStatus


class Error(_Event, tag="error"):
    """Something went wrong. Only `complete` says whether the run failed."""

    code: str
    content: str
    detail: Any = None


class Complete(_Event, tag="complete"):
    """Always last. `reason` is a finish reason, an error code or the cause of a cancel."""

    status: EndStatus
    reason: str | None = None


Event = (
    Meta
    | Text
    | Thinking
    | ToolStart
    | ToolArgs
    | ToolEnd
    | Reference
    | Recommend
    | Progress
    | Result
    | Usage
    | Custom
    | SourceEnd
    | Error
    | Complete
)
Delta = Text | Thinking | ToolArgs


def strand(event: Event) -> tuple[type, str | None, str | None] | None:
    """What deltas must share to be pieces of one string; None for any other event."""
    if isinstance(event, Text | Thinking):
        return type(event), event.source, None
    if isinstance(event, ToolArgs):
        return ToolArgs, event.source, event.tool_call_id
    return None


class Tool(Struct, rename="camel", omit_defaults=True):
    tool_call_id: str
    tool_name: str
    args: str
    status: Literal["running", "completed"]
    result: Any = None
    source: str | None = None


class State(Struct, kw_only=True):
    """What a reader who has seen every event so far would show."""

    text: str = ""
    thinking: str = ""
    tools: list[Tool] = []
    progress: Progress | None = None
    result: Any = None
    error: Error | None = None
    reference: str | None = None
    recommend: str | None = None
    usage: Usage | None = None


class Fold:
    """Builds a `State` in linear time: deltas are joined only when the state is asked for."""

    def __init__(self) -> None:
        self._state = State()
        self._text: list[str] = []
        self._thinking: list[str] = []
        self._calls: list[tuple[Tool, list[str]]] = []
        self._open: dict[tuple[str | None, str], tuple[Tool, list[str]]] = {}

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            if type(event) is Text:
                self._text.append(event.content)
            elif type(event) is Thinking:
                self._thinking.append(event.content)
            elif isinstance(event, ToolStart | ToolArgs | ToolEnd):
                self._add_to_call(event)
            else:
                self._replace(event)

    def state(self) -> State:
        state = self._state
        state.text, state.thinking = "".join(self._text), "".join(self._thinking)
        for tool, args in self._calls:
            tool.args = "".join(args)
        state.tools = [tool for tool, _ in self._calls]
        return state

    def _add_to_call(self, event: ToolStart | ToolArgs | ToolEnd) -> None:
        key = event.source, event.tool_call_id
        call = self._open.get(key)
        # Backends that send no ids, or count from zero each turn, start many calls under one id.
        if call is None or (isinstance(event, ToolStart) and call[0].status == "completed"):
            tool = Tool(event.tool_call_id, "", "", "running", source=event.source)
            call = self._open[key] = tool, []
            self._calls.append(call)
        tool, args = call
        if isinstance(event, ToolArgs):
            args.append(event.content)
            return
        tool.tool_name = event.tool_name or tool.tool_name
        if isinstance(event, ToolEnd):
            tool.status = "completed"
            if event.result is not None:
                tool.result = event.result

    def _replace(self, event: Event) -> None:
        state = self._state
        match event:
            case Progress():
                state.progress = event
            case Result():
                state.result = event.result
            case Error():
                state.error = event
            case Reference():
                state.reference = event.content
            case Recommend():
                state.recommend = event.content
            case Usage():
                state.usage = event
