"""What to send to a thread, given the messages that a client holds.

The two never match one for one: a graph adds tool traffic and notes, masks questions, edits answers
and trims, and a client may send only its latest turns. So the thread is right about the past, and
loses only turns that the client has plainly gone back on. In doubt, it keeps them.
"""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import Any

from gateway.errors import Refusal
from gateway.protocols.langgraph import written
from gateway.protocols.langgraph.messages import Message, words

Entry = dict[str, Any]


@dataclass
class _Turn:
    """A question and what follows it."""

    #: The place of its first message among all.
    start: int
    messages: list[Message] = field(default_factory=list)

    @property
    def end(self) -> int:
        return self.start + len(self.messages)

    @property
    def bare(self) -> bool:
        return len(self.messages) == 1 and _asks(self.messages[0])

    @cached_property
    def answers(self) -> list[str]:
        spoken = (m for m in self.messages if m.type in ("ai", "human") and not _asks(m))
        return [text for text in map(words, spoken) if text]

    @cached_property
    def said(self) -> str:
        return "".join(self.answers)

    @property
    def id(self) -> str | None:
        return self.messages[0].id if _asks(self.messages[0]) else None

    def asked_in(self, own: "_Turn") -> bool:
        """Whether the thread's turn `own` has this turn's question."""
        if self.id:
            return self.id == own.id
        return words(self.messages[0]) == words(own.messages[0])

    def answered_in(self, own: "_Turn") -> bool:
        """A client may have been shown more than the graph kept."""
        return bool(own.answers) and own.answers[-1] in self.said


def changes(sent: list[Entry], values: Any) -> list[Entry]:
    """The `messages` of a run's input, from all of the client's and the thread's state."""
    system = [entry for entry in sent if written.type_of(entry) == "system"]
    ours, theirs = _spoken(sent), _spoken(written.entries(values))
    if not ours or not theirs:
        return system + ours
    kept, news = _compare(_turns(ours), _turns(theirs))
    added = [ours[place] for place in news]
    removed = theirs[kept:]
    # The reducer that knows of removals also turns each `role` into a `type`.
    if removed and not all("type" in entry and entry.get("id") for entry in theirs):
        raise Refusal(
            400,
            "untranslatable",
            "An edit or a regeneration removes messages, and the graph's `messages` lack the "
            "reducer `add_messages`. Send a new message, or start a new conversation.",
        )
    # A message whose id the thread has takes the old one's place, which is right only at the cut.
    taken = {str(entry.get("id")) for entry in theirs if entry.get("id")}
    for place, entry in enumerate(added):
        if place == 0 and removed and entry.get("id") == removed[0]["id"]:
            del removed[0]
        elif str(entry.get("id")) in taken:
            added[place] = {key: value for key, value in entry.items() if key != "id"}
    return system + [{"role": "remove", "content": "", "id": e["id"]} for e in removed] + added


def _spoken(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if written.type_of(entry) != "system"]


def _asks(message: Message) -> bool:
    """Graphs pass a worker's output on as a user's message with a name."""
    return message.type == "human" and not message.name


def _turns(entries: list[Entry]) -> list[_Turn]:
    turns: list[_Turn] = []
    for place, message in enumerate(map(written.read, entries)):
        if _asks(message) or not turns:
            turns.append(_Turn(place))
        turns[-1].messages.append(message)
    return turns


def _compare(client: list[_Turn], thread: list[_Turn]) -> tuple[int, list[int]]:
    """How many of the thread's messages stay, and the places of the client's that follow them."""
    last, newest = client[-1], thread[-1]
    if not last.bare:
        return _results(last, newest) or (newest.end, [last.end - 1])
    if last.id and (own := next((turn for turn in thread if turn.id == last.id), None)):
        unchanged = own is newest and own.bare and words(own.messages[0]) == words(last.messages[0])
        return (own.end, []) if unchanged else (own.start, [last.start])
    questions = list(takewhile(lambda turn: turn.bare, reversed(client)))[::-1]
    before = client[-len(questions) - 1] if len(questions) < len(client) else None
    found = _after(before, thread) if before else None
    failed = len(list(takewhile(lambda turn: turn.bare, reversed(thread))))
    at = len(thread) - failed if found is None else found
    # A question whose run failed is in the thread already.
    while questions and at < len(thread) and questions[0].asked_in(thread[at]):
        if questions[0] is last and not thread[at].bare:
            break
        del questions[0]
        at += 1
    news = [turn.start for turn in questions]
    if found is not None and any(own.said or last.asked_in(own) for own in thread[at:]):
        return thread[at].start, news
    return newest.end, (_owed(before, newest) if before else []) + news


def _after(answered: _Turn, thread: list[_Turn]) -> int | None:
    """Where the thread goes on after the client's last answered turn, if it surely has that turn.

    People repeat themselves, so words can only show that the one newest turn has been given up.
    """
    if answered.id:
        at = next((at for at, own in enumerate(thread) if own.id == answered.id), -1)
    else:
        at = len(thread) - 2
        if at < 0 or answered.asked_in(thread[-1]) or not answered.answered_in(thread[at]):
            return None
    if at < 0 or not answered.asked_in(thread[at]):
        return None
    # A graph may put questions to itself. They are part of the turn whose answer they led to.
    own = [place for place in range(at + 1, len(thread)) if answered.answered_in(thread[place])]
    return own[-1] + 1 if own else at + 1 if thread[at].said else None


def _owed(answered: _Turn, newest: _Turn) -> list[int]:
    """What the thread lacks of that turn: the part of a stopped answer, or its calls' results."""
    if newest.bare and answered.asked_in(newest):
        return list(range(answered.start + 1, answered.end))
    kept, results = _results(answered, newest) or (0, [])
    return results if kept == newest.end else []


def _results(turn: _Turn, own: _Turn) -> tuple[int, list[int]] | None:
    """For a turn that ends in results of the thread's calls: what stays, and which it lacks."""
    if turn.messages[-1].type != "tool":
        return None
    for place, message in reversed(list(enumerate(own.messages, 1))):
        calls = {call.id for call in message.tool_calls or ()}
        if turn.messages[-1].tool_call_id in calls:
            results = list(takewhile(lambda m: m.type == "tool", own.messages[place:]))
            calls -= {result.tool_call_id for result in results}
            numbered = enumerate(turn.messages, turn.start)
            lacking = [n for n, m in numbered if m.tool_call_id in calls]
            return own.start + place + len(results), lacking
    return None
