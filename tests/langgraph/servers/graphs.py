"""The graphs that both servers serve. They run in the servers' own environment.

A test steers a run through a *script*, a folder that its input names. Each step is added to the
folder's `journal`, and a run waits before a step for as long as a file `hold-<step>` exists.
"""

import asyncio
import json
import operator
import uuid
from pathlib import Path
from typing import Annotated, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import agenerate_from_stream
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, convert_to_messages
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.tools import tool
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Overwrite, interrupt


def note(script, line):
    with Path(script, "journal").open("a") as journal:
        journal.write(f"{line}\n")


async def step(script, name):
    if not script:
        return
    try:
        while Path(script, f"hold-{name}").exists():
            await asyncio.sleep(0.02)
    except asyncio.CancelledError:
        note(script, "cancelled")
        raise
    note(script, name)


class Model(BaseChatModel):
    """Thinks, calls the tool, then counts. The question may be `{"script", "tokens", "pause"}`."""

    _llm_type = property(lambda self: "counting")

    def _generate(self, *args, **kwargs):
        raise RuntimeError("this model is asynchronous")

    async def _agenerate(self, messages, *args, **kwargs):
        return await agenerate_from_stream(self._astream(messages))

    async def _astream(self, messages, *args, **kwargs):
        question = next(m.text for m in reversed(messages) if m.type == "human")
        orders = json.loads(question) if question.startswith("{") else {}
        turn = self._count(**orders) if messages[-1].type == "tool" else self._call(len(messages))
        async for fields in turn:
            yield ChatGenerationChunk(message=AIMessageChunk(**{"content": ""} | fields))

    async def _call(self, number):
        yield {"additional_kwargs": {"reasoning_content": "Let me look."}}
        yield {"tool_call_chunks": [{"index": 0, "id": f"call-{number}", "name": "weather"}]}
        for piece in ('{"city": ', '"Oslo"}'):
            yield {"tool_call_chunks": [{"index": 0, "args": piece}]}

    async def _count(self, script=None, tokens=5, pause=0):
        for number in range(tokens):
            await step(script, number)
            yield {"content": f"{number} "}
            await asyncio.sleep(pause)
        yield {"usage_metadata": {"input_tokens": 3, "output_tokens": tokens, "total_tokens": 0}}


@tool
def weather(city: str) -> str:
    """Tells the weather."""
    get_stream_writer()({"looking_up": city})
    return f"Snow in {city}"


async def agent(state):
    return {"messages": [await Model().ainvoke(state["messages"])]}


def build_chat():
    graph = StateGraph(MessagesState)
    graph.add_node("agent", agent).add_node("tools", ToolNode([weather]))
    graph.add_edge(START, "agent").add_edge("tools", "agent")
    return graph.add_conditional_edges("agent", tools_condition).compile()


class Job(TypedDict, total=False):
    script: str
    topic: str
    steps: Annotated[list, operator.add]


def node(name):
    async def run(state):
        await step(state.get("script"), name)
        return {"steps": [name]}

    return name, run


def explode(state):
    raise ValueError("the graph broke")


def ask(state):
    return {"steps": [interrupt({"question": "Go on?"})]}


class Plain(TypedDict):
    """Its messages stay as they were written, and cannot be removed."""

    messages: Annotated[list, operator.add]


def ai(content, **fields):
    return {"role": "ai", "content": content, **fields}


def streamed(text):
    return GenericFakeChatModel(messages=iter([text])).invoke("").content


CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": '{"x":1}'}}
RESULT = {"role": "tool", "tool_call_id": "c", "content": "done"}
# By the last question, what a node returns, given the history.
WRITES = {
    "dict": lambda old: [ai("hello world")],
    "lone": lambda old: {"role": "assistant", "content": "hello world"},
    "type": lambda old: [{"type": "ai", "content": [{"type": "text", "text": "hello world"}]}],
    "tuple": lambda old: [("ai", "hello world")],
    "lone tuple": lambda old: ("assistant", "hello world"),
    "object": lambda old: [AIMessage("hello world")],
    "whole": lambda old: [*old, ai("hello world")],
    "overwrite": lambda old: Overwrite([*old, ai("hello world")]),
    "copy": lambda old: [ai(streamed("hello world") + "\n")],
    "suffix": lambda old: [ai(streamed("hello there, wide") + " world")],
    "aside": lambda old: [ai(streamed("hello ") and "world")],
    "rewrite": lambda old: [ai("changed", id=old[1].id), ai("hello world")],
    "tools": lambda old: [ai("", tool_calls=[CALL]), RESULT, ai("hello world")],
    "pause": lambda old: [*old, ai("hello world")],
}


def question_in(messages):
    return next(m.text for m in reversed(convert_to_messages(messages)) if m.type == "human")


def write(state):
    question = question_in(state["messages"])
    if question == "commands":
        return [Command(update={"messages": [ai(text)]}) for text in ("hello ", "world")]
    if question == "pause":
        interrupt("Go on?")
    return {"messages": WRITES[question](state["messages"])}


def announce(state):
    return {"messages": [ai("Wait. ")]} if question_in(state["messages"]) == "pause" else None


def answer(state):
    """Looks something up, and answers with a number that no other answer has."""
    last = state["messages"][-1]
    if last.text == "boom":
        explode(state)
    call = {"id": uuid.uuid4().hex, "name": "look", "args": {}}
    messages = [AIMessage(f"answer {uuid.uuid4().int}")]
    if last.text == "client tool":
        messages = [AIMessage("", tool_calls=[call | {"id": "theirs"}])]
    if last.type == "human":
        result = RESULT | {"tool_call_id": call["id"]}
        messages[:0] = ai("", tool_calls=[call]), result
    return {"messages": messages}


async def late(state):
    await asyncio.sleep(0.3)  # its neighbour's write is saved by then
    if question_in(state["messages"]) == "pause":
        interrupt("Go on?")


def sequence(state, *nodes):
    return StateGraph(state).add_sequence(nodes).add_edge(START, nodes[0][0]).compile()


chat = build_chat()
nested = sequence(MessagesState, ("child", build_chat()))
pipeline = sequence(Job, *(node(f"n{number}") for number in range(1, 10)))
failure = sequence(Job, node("n1"), ("explode", explode))
returning = sequence(MessagesState, ("announce", announce), ("write", write))
returning_nested = sequence(MessagesState, ("child", returning))
plain = sequence(Plain, ("announce", announce), ("write", write))
plain_nested = sequence(Plain, ("child", plain))
echo = sequence(MessagesState, ("answer", answer))
forked = StateGraph(MessagesState).add_node(announce).add_node(late)
forked = forked.add_edge(START, "announce").add_edge(START, "late").compile()
approval = sequence(Job, node("n1"), ("ask", ask), node("n2"))
