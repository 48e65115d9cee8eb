"""The graphs that both servers serve. They run in the servers' own environment.

A test steers a run through a *script*, a folder that its input names. Each step is added to the
folder's `journal`, and a run waits before a step for as long as a file `hold-<step>` exists.
"""

import asyncio
import json
import operator
from pathlib import Path
from typing import Annotated, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import agenerate_from_stream
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.tools import tool
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt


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


def sequence(state, *nodes):
    return StateGraph(state).add_sequence(nodes).add_edge(START, nodes[0][0]).compile()


chat = build_chat()
nested = sequence(MessagesState, ("child", build_chat()))
pipeline = sequence(Job, *(node(f"n{number}") for number in range(1, 10)))
failure = sequence(Job, node("n1"), ("explode", explode))
approval = sequence(Job, node("n1"), ("ask", ask), node("n2"))
