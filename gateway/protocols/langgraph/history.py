"""What to send to a thread so that its messages become those that a client holds.

The two never match one for one: a thread also has the graph's tool traffic and notes, and either
side may have dropped its oldest turns. So they are compared by turns, a question and what
follows it. The thread keeps its turns up to the first that differs, and gets the client's from
there on.
"""

from collections import defaultdict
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
    #: The place of its first message among all.
    start: int
    messages: list[Message] = field(default_factory=list)

    @cached_property
    def question(self) -> str | None:
        return words(self.messages[0]) if _asks(self.messages[0]) else None

    @cached_property
    def answers(self) -> list[str]:
        spoken = (m for m in self.messages if m.type in ("ai", "human") and not _asks(m))
        return [text for text in map(words, spoken) if text]

    @property
    def id(self) -> str | None:
        return self.messages[0].id

    def asks_as(self, other: "_Turn") -> bool:
        return self.question == other.question or bool(self.id and self.id == other.id)


def changes(sent: list[Entry], values: Any) -> list[Entry]:
    """The `messages` of a run's input, from all of the client's and the thread's state."""
    system = [entry for entry in sent if written.type_of(entry) == "system"]
    ours, theirs = _spoken(sent), _spoken(written.entries(values))
    if not ours or not theirs:
        return system + ours
    client, thread = _turns(ours), _turns(theirs)
    kept, news = _compare(client, thread, len(theirs))
    added = [ours[place] for place in news]
    removed = theirs[kept:]
    # The reducer that knows of removals also turns each `role` into a `type`.
    if removed and not all("type" in entry and entry.get("id") for entry in theirs):
        if len(ours) == 1 and not ours[0].get("id"):
            return system + ours  # it looks like a retry, but may as well be a new message
        raise _refusal("the graph's `messages` lack the reducer `add_messages`, which removes some")
    # A message whose id the thread has takes the old one's place, which is right only at the cut.
    taken = {str(entry.get("id")) for entry in theirs if entry.get("id")}
    for place, entry in enumerate(added):
        if place == 0 and removed and entry.get("id") == removed[0]["id"]:
            del removed[0]
        elif str(entry.get("id")) in taken:
            added[place] = {key: value for key, value in entry.items() if key != "id"}
    return system + [{"role": "remove", "content": "", "id": e["id"]} for e in removed] + added


def _refusal(cause: str) -> Refusal:
    message = f"The thread cannot be given this history: {cause}. Start a new conversation."
    return Refusal(400, "untranslatable", message)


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


def _compare(client: list[_Turn], thread: list[_Turn], size: int) -> tuple[int, list[int]]:
    """How many of the thread's messages stay, and the places of the client's that follow them."""
    last = client[-1]
    end = last.start + len(last.messages)
    first, at = _meeting(client, thread)
    for number, turn in enumerate(client[first:], first):
        if at == len(thread) or not (turn.question is None or turn.asks_as(thread[at])):
            break
        if found := _results(turn, thread[at]):
            kept, owed = found
            if owed or turn is last or kept < len(thread[at].messages):
                later = range(turn.start + len(turn.messages), end)
                return thread[at].start + kept, [*owed, *later]
            at += 1
        elif turn is not last and (after := _answered(turn, thread, at, client[number + 1])):
            at = after
        elif turn.question is None:
            return size, [end - 1]
        else:
            break
    return thread[at].start if at < len(thread) else size, list(range(turn.start, end))


def _meeting(client: list[_Turn], thread: list[_Turn]) -> tuple[int, int]:
    """The client's first turn that the thread has, and its place there. Else, the two ends."""
    named = {turn.id: at for at, turn in enumerate(thread) if turn.id and turn.question is not None}
    asked = defaultdict(list)
    for at, turn in enumerate(thread):
        if turn.question is not None:
            asked[turn.question].append(at)
    guess = None
    for number, turn in enumerate(client):
        if turn.id in named:
            return number, named[turn.id]
        # The words of a bare question prove nothing: people repeat themselves.
        bare = turn is client[-1] and len(turn.messages) == 1
        for at in () if bare else asked.pop(turn.question or "", ()):
            if _results(turn, thread[at]) or _answered(turn, thread, at, turn):
                return number, at
            guess = guess or (number, at)
    if guess:
        return guess
    *earlier, last = client
    newest = thread[-1]
    retried = not (earlier or last.id or newest.answers) and last.asks_as(newest)
    if retried or last.question is None or _results(last, newest):
        return len(earlier), len(thread) - 1
    # A graph that sums up its history may have kept no question, but it has its last answer.
    said = "".join(answer for turn in client[-2:] for answer in turn.answers)
    if any(turn.question and turn.answers for turn in earlier) and not (
        newest.answers and newest.answers[-1] in said
    ):
        raise _refusal("the request's earlier messages and the thread's have no turn in common")
    answered = [number for number, turn in enumerate(earlier, 1) if turn.answers]
    return max(answered, default=0), len(thread)


def _answered(turn: _Turn, thread: list[_Turn], at: int, following: _Turn) -> int | None:
    """Where the thread's turn ends, if it has the answer that the client holds.

    The client may have been shown more than the graph kept, or less. A graph may also put
    questions to itself: those belong to the turn as long as the client has their answers.
    """
    said, own = "".join(turn.answers), "".join(thread[at].answers)
    end = at + 1 if (said in own if said else not own) else None
    read = 0
    for place in range(at, len(thread)):
        if place > at and thread[place].asks_as(following):
            break
        if answers := thread[place].answers:
            if (found := said.find(answers[-1], read)) < 0:
                break
            read, end = found + len(answers[-1]), place + 1
    return end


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
            return place + len(results), [n for n, m in numbered if m.tool_call_id in calls]
    return None
