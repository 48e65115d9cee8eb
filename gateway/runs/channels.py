"""All the runs of a channel as one stream.

The cursor is `c<channel>.<epoch>.<runs begun>.<start of the newest>`, then `.<run>-<number>` for
each run that the reader has begun and not finished. Runs are begun in order, and only when the
earlier ones are caught up, so only runs that were live together are ever named in it.
"""

import re
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass

import trio

from gateway.caller import Caller
from gateway.errors import Refusal
from gateway.ids import bad_cursor
from gateway.protocols.jsontext import digest, dumps
from gateway.runs.feeds import SLICE, Feed, Unfinished
from gateway.runs.service import Runs
from gateway.store.base import Roster
from gateway.store.log import RunInfo
from gateway.store.tape import Signal, Tape

_CURSOR = re.compile(
    r"c([0-9a-f]{8})\.([0-9a-f]{8})\.([0-9]{1,15})\.([0-9a-f]{1,16})"
    r"((?:\.[0-9a-f]{20}-[0-9]{1,18}){0,1024})"
)
_DATA = re.compile(rb"id: [^\n]*\ndata: \{([^\n]*\n\n)")


@dataclass(slots=True)
class _Following:
    tape: Tape
    position: int
    held: AsyncExitStack


class ChannelFeed(Feed):
    def __init__(self, runs: Runs, caller: Caller, channel: str, roster: Roster) -> None:
        self._runs = runs
        self._caller = caller
        self._channel = channel
        self._roster = roster
        self._mark = digest([caller.owner, channel])[:8]
        self._epoch = roster.epoch
        self._begun = roster.first
        # A start time in microseconds. It stands in for the count when the epoch has changed.
        self._newest = 0
        # A newcomer is not told of runs that were gone before it came.
        self._known_from = roster.first + len(roster.runs)
        self._following: dict[str, _Following] = {}
        self._lost: list[str | None] = []
        self._changed = Signal()
        self._notify = self._changed.notify
        roster.listen(self._notify)

    async def seek(self, cursor: str) -> None:
        match = _CURSOR.fullmatch(cursor)
        if not match or match[1] != self._mark:
            raise bad_cursor("is not an id from this channel")
        same_epoch = match[2] == self._epoch
        if same_epoch and int(match[3]) > self._known_from:
            raise bad_cursor("is past the channel's newest run")
        self._newest = int(match[4], 16)
        for run_id, number in dict(part.split("-") for part in match[5].split(".")[1:]).items():
            if not await self._follow(run_id, int(number)):
                self._lost.append(run_id)
        if same_epoch:
            self._begun, self._known_from = int(match[3]), 0
        else:
            # The channel was forgotten or rebuilt, and with it went the record of what was missed.
            self._lost = self._lost or [None]
            await self._skip_runs_until(int(match[4], 16))

    async def read(self) -> bytes:
        roster = self._roster
        while True:
            if roster.epoch != self._epoch or not roster.epoch:
                raise Unfinished
            if self._lost:
                return self._gap()
            for run_id, run in self._following.items():
                if run.tape.state == "broken":
                    raise Unfinished
                if run.position < len(run.tape) or run.tape.state == "done":
                    data = self._take(run_id, run)
                    # To the back of the line, so that a busy run does not starve the others.
                    del self._following[run_id]
                    if run.tape.state == "done" and run.position == len(run.tape):
                        await run.held.aclose()
                    else:
                        self._following[run_id] = run
                    if data:
                        return data
                    break
            else:
                if self._begun == roster.first + len(roster.runs):
                    return b""
                await self._begin_next()

    def poll(self) -> bytes | None:
        roster = self._roster
        if self._begun < roster.first + len(roster.runs) or roster.epoch != self._epoch:
            return None
        behind = [item for item in self._following.items() if _is_behind(item[1])]
        for _, run in behind:
            backlog = len(run.tape.data) - run.tape.ends[run.position]
            if run.tape.state != "open" or backlog > SLICE // 8:
                return None
        return b"".join([self._take(run_id, run) for run_id, run in behind])

    def listen(self, on_change: Callable[[], None]) -> None:
        self._changed.listen(on_change)

    def unlisten(self, on_change: Callable[[], None]) -> None:
        self._changed.unlisten(on_change)

    async def aclose(self) -> None:
        self._roster.unlisten(self._notify)
        while self._following:
            await self._following.popitem()[1].held.aclose()

    async def _skip_runs_until(self, started: int) -> None:
        """Done before the first frame, since the next cursor has only the count to go by."""
        for run_id in list(self._roster.runs):
            try:
                if _started(await self._runs.get(self._caller, run_id)) > started:
                    return
            except Refusal as refusal:
                if refusal.status != 410:
                    raise
            self._begun += 1

    async def _begin_next(self) -> None:
        roster, number = self._roster, self._begun
        if number < roster.first:
            run_id, self._begun = None, roster.first
        else:
            run_id, self._begun = roster.runs[number - roster.first], number + 1
        try:
            if not (run_id and await self._follow(run_id, 0)) and self._begun > self._known_from:
                self._lost.append(run_id)
        except Refusal as refusal:
            raise Unfinished from refusal
        await trio.lowlevel.checkpoint()

    async def _follow(self, run_id: str, number: int) -> bool:
        """False if the run is gone."""
        if run_id in self._following:
            return True
        async with AsyncExitStack() as held:
            try:
                log = await held.enter_async_context(self._runs.attach(self._caller, run_id))
            except Refusal as refusal:
                if refusal.status == 410:
                    return False
                raise
            position = log.events.locate(number)
            if log.info.channel != self._channel or position is None:
                raise bad_cursor("names an event that is not in this channel")
            self._newest = max(self._newest, _started(log.info))
            log.events.listen(self._notify)
            held.callback(log.events.unlisten, self._notify)
            self._following[run_id] = _Following(log.events, position, held.pop_all())
        return True

    def _cursor(self, without: str | None = None) -> bytes:
        parts = [f"id: c{self._mark}.{self._epoch}.{self._begun}.{self._newest:x}"]
        for name, run in self._following.items():
            if name != without:
                parts.append(f"{name}-{run.tape.number(run.position)}")
        parts += [f"{name}-0" for name in self._lost if name]  # so that their gaps still come
        return ".".join(parts).encode()

    def _gap(self) -> bytes:
        event = dumps({"type": "gap", "run_id": self._lost.pop(0)})
        return b"%b\ndata: %b\n\n" % (self._cursor(), event)

    def _take(self, run_id: str, run: _Following) -> bytes:
        tape, first = run.tape, run.tape.number(run.position + 1)
        frames, run.position = tape.batch(run.position, SLICE // 8)
        others, name = self._cursor(without=run_id), run_id.encode()
        last = tape.number(len(tape)) if tape.state == "done" else 0
        out = []
        for number, rest in enumerate(_DATA.findall(frames), first):
            place = b"" if number == last else b".%b-%d" % (name, number)
            field = b"" if number == 1 else b'"run_id":"%b",' % name  # `meta` has one
            out.append(b"%b%b\ndata: {%b%b" % (others, place, field, rest))
        return b"".join(out)


def _started(info: RunInfo) -> int:
    return int(info.started_at * 1e6)


def _is_behind(run: _Following) -> bool:
    return run.position < len(run.tape) or run.tape.state != "open"
