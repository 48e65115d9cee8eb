"""The two ways to show a run: for a person, and for a program."""

import itertools
import json
import re
import sys
from typing import Any

from gateway import events
from gateway.terminal.connection import Received
from gateway.terminal.screen import Screen, tone_of

_SUMMARY = 160
# JSON escapes the control characters of ASCII but for DEL, and none of the others.
_RAW_CONTROL = re.compile(rb"\x7f|\xc2[\x80-\x9f]")


def write_json_lines(lines: list[bytes]) -> None:
    data = b"\n".join([*lines, b""])
    sys.stdout.buffer.write(_RAW_CONTROL.sub(lambda match: b"\\u%04x" % match[0][-1], data))
    sys.stdout.buffer.flush()


class JsonView:
    """Each event as the gateway sent it, on a line of its own."""

    def show(self, batch: list[Received]) -> None:
        write_json_lines([received.data for received in batch])


class TextView:
    """Text as it comes, a line for each step, and progress bars."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._fold = events.Fold()
        self._answer_is_open = False

    def show(self, batch: list[Received]) -> None:
        known = (received.event for received in batch if received.event)
        for strand, group in itertools.groupby(known, events.strand):
            if strand is None:
                for event in group:
                    self._show_event(event)
            else:
                text = "".join(event.content for event in group if isinstance(event, events.Delta))
                self._show_delta(text, strand)
        self._screen.draw_bars()

    def _show_delta(self, text: str, strand: tuple[type, str | None, str | None]) -> None:
        if strand[0] is events.Thinking:
            self._screen.write(text, strand, aside=True)
        elif strand[0] is events.Text and text:
            self._screen.write(text, strand, aside=False)
            self._answer_is_open = not text.endswith("\n")

    def _show_event(self, event: events.Event) -> None:
        screen = self._screen
        match event:
            case events.Meta():
                screen.say(f"run {event.run_id}")
            case events.ToolStart():
                screen.say(f"> {_summary(event.tool_name)}", "cyan")
            case events.ToolEnd():
                screen.say(
                    f"< {_summary(event.tool_name)} {_summary(event.result)}".strip(), "cyan"
                )
            case events.Progress():
                screen.advance(event)
            case events.Result():
                self._show_result(event)
            case events.Custom():
                screen.say(f"{_summary(event.name)}: {_summary(event.data)}")
            case events.SourceEnd():
                screen.say(f"{event.source} {event.status}", tone_of(event.status))
            case events.Error():
                screen.say(f"{event.code}: {event.content}", "red")
            case events.Complete():
                self._show_end(event)
            case _:
                self._fold.add([event])  # these replace one another, so they wait for the end

    def _show_result(self, event: events.Result) -> None:
        self._end_answer()
        result = json.dumps(event.result, indent=2, ensure_ascii=False)
        self._screen.write(f"{result}\n", None, aside=False)
        if event.cached:
            self._screen.say("from the upstream's cache")

    def _show_end(self, event: events.Complete) -> None:
        self._end_answer()
        state = self._fold.state()
        for title, content in (("reference", state.reference), ("next", state.recommend)):
            for item in _items(content or ""):
                self._screen.say(f"{title}: {item}")
        usage = state.usage
        tokens = f"{usage.input_tokens} tokens in, {usage.output_tokens} out" if usage else None
        facts = filter(None, [event.status, event.reason, tokens])
        self._screen.say(", ".join(facts), tone_of(event.status))

    def _end_answer(self) -> None:
        self._screen.settle()
        if self._answer_is_open and not sys.stdout.isatty():
            self._screen.write("\n", None, aside=False)
        self._answer_is_open = False


def _summary(value: Any) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return " ".join(text[:_SUMMARY].split()) + ("..." if len(text) > _SUMMARY else "")


def _items(content: str) -> list[str]:
    """Backends send references and recommendations as a JSON list, or as one on each line."""
    try:
        items = json.loads(content)
    except (ValueError, RecursionError):
        items = None
    if not isinstance(items, list):
        return [line for line in content.splitlines() if line.strip()]
    return [_link(item) or _summary(item) for item in items]


def _link(item: Any) -> str:
    fields = item if isinstance(item, dict) else {}
    return " ".join(str(fields[name]) for name in ("title", "url") if name in fields)
