"""Writing to a terminal. A run's words pass through here, and never act as commands to it."""

import os
import re
import sys

import click
from rich.console import Console
from rich.live import Live
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn

from gateway import events

# Control characters but for tab and line feed, and the marks that reorder text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_CR_AT_LINE_END = re.compile(r"\r(?=\n|\Z)")
_TONES = {"completed": "green", "failed": "red", "cancelled": "yellow", "interrupted": "yellow"}


def harmless(text: str) -> str:
    r"""`text` with whatever a terminal would obey spelled out, as in `\x1b`."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], _CR_AT_LINE_END.sub("", text))


def tone_of(status: str) -> str | None:
    return _TONES.get(status)


class Screen:
    """The answer goes to standard output; all else, progress bars too, to standard error."""

    def __init__(self) -> None:
        self._color = False if os.environ.get("NO_COLOR") else None
        self._open_line: tuple[object, bool] | None = None  # its strand, and whether on stderr
        self._tasks: dict[str | None, TaskID] = {}
        self._bars = Progress(
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
        )
        self._live: Live | None = None

    def write(self, text: str, strand: object, *, aside: bool, tone: str | None = None) -> None:
        """Add to the open line if it belongs to the same strand, else begin a new one."""
        if not (text := harmless(text)):
            return
        self._hide_bars()
        # An answer that goes to a file is not broken up by what is said beside it.
        to_file = not aside and not sys.stdout.isatty()
        if not to_file:
            if self._open_line != (strand, aside):
                self._end_line()
            self._open_line = None if text.endswith("\n") else (strand, aside)
        styled = click.style(text, fg=tone, dim=tone is None) if aside else text
        click.echo(styled, nl=False, err=aside, color=self._color)

    def say(self, text: str, tone: str | None = None) -> None:
        """A line of its own on standard error, dim unless it has a tone."""
        self.write(f"{text}\n", None, aside=True, tone=tone)

    def advance(self, progress: events.Progress) -> None:
        """Move the bar of a source. It shows at the next `draw_bars`."""
        if progress.source not in self._tasks:
            self._tasks[progress.source] = self._bars.add_task("")
        name = " ".join(filter(None, [progress.source, progress.node]))
        self._bars.update(
            self._tasks[progress.source],
            description=" ".join(harmless(name[:60]).split()),
            completed=progress.completed,
            total=progress.total,
        )

    def draw_bars(self) -> None:
        """Bars are redrawn in place, so they wait while a line of text is unfinished."""
        if not self._tasks or self._open_line or not self._bars.console.is_interactive:
            return
        # Always a new display: one that is started again erases as many lines as it once had.
        self._live = self._live or Live(
            self._bars,
            console=self._bars.console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start()
        self._live.refresh()

    def settle(self) -> None:
        """End the open line, and leave the bars on the screen as they stand."""
        self._hide_bars()
        self._end_line()
        if self._tasks:
            self._bars.console.print(self._bars.get_renderable())
        while self._tasks:
            self._bars.remove_task(self._tasks.popitem()[1])

    def _hide_bars(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def _end_line(self) -> None:
        if self._open_line:
            click.echo(err=self._open_line[1])
            self._open_line = None
