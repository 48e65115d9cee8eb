"""One answer of stamped text in each upstream dialect."""

from tests.bench.scripts import DONE, JOB, MESSAGES, OPENAI, STAMP, Dialect, dumps, frame


def _typed(kind, **fields):
    return frame({"type": kind, **fields})


def _named(kind, **fields):
    return frame({"type": kind, **fields}, kind)


def _candidate(text, **fields):
    content = {"role": "model", "parts": [{"text": text}]}
    return frame({"candidates": [{"content": content, "index": 0, **fields}]})


def _ollama(text, **fields):
    return (
        dumps({"model": "m1", "message": {"role": "assistant", "content": text}, **fields}) + b"\n"
    )


_IDS = {"threadId": JOB, "runId": JOB}
_ITEM = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
_TOKEN = {"type": "AIMessageChunk", "id": "m", "content": STAMP, "additional_kwargs": {}}
# LangGraph sends most of a kilobyte of metadata with every token.
_METADATA = {"langgraph_node": "agent", **{f"field_{n}": "x" * 24 for n in range(18)}}
_RUN = f"/threads/{JOB}/runs/{JOB}"

DIALECTS = {
    "openai": OPENAI,
    "chat": Dialect(
        {"conversationId": JOB, "message": JOB},
        b"",
        _typed("text", content=STAMP),
        _typed("complete", status="completed") + DONE,
    ),
    "task": Dialect(
        {"topic": JOB},
        frame({"run_id": JOB, "thread_id": JOB}, "meta"),
        frame({"node": STAMP, "completed": 1, "total": 2}, "progress"),
        frame({"summary": "done"}, "result"),
    ),
    "langgraph": Dialect(
        {"assistant_id": "chat", "input": {"messages": MESSAGES}, "stream_mode": "messages-tuple"},
        frame({"run_id": JOB, "attempt": 1}, "metadata"),
        frame([_TOKEN, _METADATA], "messages"),
        frame({"status": "success"}, "end"),
        (("Location", f"{_RUN}/stream"), ("Content-Location", _RUN)),
    ),
    "openai-responses": Dialect(
        {"model": "m1", "input": JOB},
        _named("response.created", response={"id": "resp_1", "status": "in_progress"}),
        _named("response.output_text.delta", **_ITEM, delta=STAMP),
        _named("response.completed", response={"id": "resp_1", "status": "completed"}),
    ),
    "anthropic": Dialect(
        {"model": "m1", "max_tokens": 1000, "messages": MESSAGES},
        _named("message_start", message={"id": "msg_1", "usage": {"input_tokens": 1}})
        + _named("content_block_start", index=0, content_block={"type": "text", "text": ""}),
        _named("content_block_delta", index=0, delta={"type": "text_delta", "text": STAMP}),
        _named("content_block_stop", index=0)
        + _named("message_delta", delta={"stop_reason": "end_turn"})
        + _named("message_stop"),
    ),
    "gemini": Dialect(
        {"model": "m1", "contents": [{"role": "user", "parts": [{"text": JOB}]}]},
        b"",
        _candidate(STAMP),
        _candidate("", finishReason="STOP"),
    ),
    "ollama": Dialect(
        {"model": "m1", "messages": MESSAGES},
        b"",
        _ollama(STAMP, done=False),
        _ollama("", done=True, done_reason="stop"),
        (("Content-Type", "application/x-ndjson"),),
    ),
    "ai-sdk": Dialect(
        {
            "id": JOB,
            "trigger": "submit-message",
            "messages": [{"id": "u", "role": "user", "parts": [{"type": "text", "text": JOB}]}],
        },
        _typed("start", messageId="m") + _typed("text-start", id="t"),
        _typed("text-delta", id="t", delta=STAMP),
        _typed("text-end", id="t") + _typed("finish") + DONE,
    ),
    "ag-ui": Dialect(
        {**_IDS, "messages": [{"id": "u", **MESSAGES[0]}], "tools": [], "context": []},
        _typed("RUN_STARTED", **_IDS) + _typed("TEXT_MESSAGE_START", messageId="m"),
        _typed("TEXT_MESSAGE_CONTENT", messageId="m", delta=STAMP),
        _typed("TEXT_MESSAGE_END", messageId="m") + _typed("RUN_FINISHED", **_IDS),
    ),
    "sse": Dialect({"message": JOB}, b"", frame({"token": STAMP}), b""),
}
