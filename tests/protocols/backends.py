"""The same answers in every dialect. tests/sdks has the providers' own SDKs read them too."""

import json
from dataclasses import dataclass

DONE = b"data: [DONE]\n\n"
CALL = ("call_1", "weather", '{"city":"Oslo"}')
PIECES = ("Hel", "lo ", "wörld 🌱")
TEXT = "".join(PIECES)
THINKING = "Let me see."
SIGNATURE = "c2lnbmVk"
USAGE = [7, 5]


def frame(data, event=None):
    text = data if isinstance(data, str) else json.dumps(data)
    return (f"event: {event}\n" if event else "").encode() + f"data: {text}\n\n".encode()


def typed(type, **fields):
    return frame({"type": type, **fields})


def named(type, **fields):
    return frame({"type": type, **fields}, type)


def chunk(delta=None, finish=None, **fields):
    head = {"id": "up", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    choice = {"index": 0, "delta": delta or {}, "finish_reason": finish}
    return frame(head | {"choices": [choice]} | fields)


@dataclass
class Script:
    """`opening` holds the thinking and the first piece of text. `error` can follow it."""

    opening: list
    rest: list
    error: bytes

    @property
    def frames(self):
        return self.opening + self.rest


def _openai(call):
    first, *later = (chunk({"content": piece}) for piece in PIECES)
    id, name, args = CALL
    head = {"id": id, "type": "function", "function": {"name": name, "arguments": args[:4]}}
    parts = (head, {"function": {"arguments": args[4:]}})
    calls = [chunk({"tool_calls": [{"index": 0} | part]}) for part in parts]
    usage = {"prompt_tokens": 7, "completion_tokens": 5, "total_tokens": 12}
    end = chunk(finish="tool_calls" if call else "stop", usage=usage)
    return Script(
        [chunk({"role": "assistant", "reasoning_content": THINKING}), first],
        [*later, *calls * call, end, DONE],
        frame({"error": {"message": "overloaded"}}),
    )


def _anthropic(call):
    def start(index, **block):
        return named("content_block_start", index=index, content_block=block)

    def delta(index, **delta):
        return named("content_block_delta", index=index, delta=delta)

    def stop(index):
        return named("content_block_stop", index=index)

    first, *later = (delta(1, type="text_delta", text=piece) for piece in PIECES)
    id, name, args = CALL
    pieces = [delta(2, type="input_json_delta", partial_json=p) for p in ("", args[:4], args[4:])]
    calls = [start(2, type="tool_use", id=id, name=name, input={}), *pieces, stop(2)]
    usage = {"input_tokens": 7, "output_tokens": 1}
    message = {"id": "up", "type": "message", "role": "assistant", "content": [], "usage": usage}
    reason = {"stop_reason": "tool_use" if call else "end_turn"}
    return Script(
        [
            named("message_start", message=message),
            start(0, type="thinking", thinking="", signature=""),
            delta(0, type="thinking_delta", thinking=THINKING),
            *[delta(0, type="signature_delta", signature=SIGNATURE)] * call,
            stop(0),
            named("ping"),
            start(1, type="text", text=""),
            first,
        ],
        [
            *(*later, stop(1), *calls * call),
            named("message_delta", delta=reason, usage={"output_tokens": 5}),
            named("message_stop"),
        ],
        named("error", error={"type": "overloaded_error", "message": "overloaded"}),
    )


def _responses(call):
    def event(type, index, **fields):
        return named(f"response.{type}", output_index=index, **fields)

    first, *later = (event("output_text.delta", 1, content_index=0, delta=p) for p in PIECES)
    id, name, args = CALL
    thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": THINKING}]}
    text = {"type": "output_text", "text": TEXT, "annotations": []}
    said = {"type": "message", "role": "assistant", "content": [text]}
    asked = {"type": "function_call", "call_id": id, "name": name, "arguments": args}
    calls = [
        event("output_item.added", 2, item=asked | {"arguments": ""}),
        *(event("function_call_arguments.delta", 2, delta=p) for p in (args[:4], args[4:])),
        event("output_item.done", 2, item=asked),
    ]
    usage = {"input_tokens": 7, "output_tokens": 5}
    response = {"status": "completed", "usage": usage, "output": [thought, said, *[asked] * call]}
    return Script(
        [
            named("response.created", response={"status": "in_progress", "output": []}),
            event("output_item.added", 0, item=thought | {"summary": []}),
            event("reasoning_summary_text.delta", 0, summary_index=0, delta=THINKING),
            event("output_item.done", 0, item=thought),
            event("output_item.added", 1, item=said | {"content": []}),
            event("content_part.added", 1, content_index=0, part=text | {"text": ""}),
            first,
        ],
        [
            *(*later, event("output_item.done", 1, item=said), *calls * call),
            named("response.completed", response=response),
        ],
        named("response.failed", response={"status": "failed", "error": {"message": "overloaded"}}),
    )


def _gemini(call):
    def candidate(part, **fields):
        return {"candidates": [{"content": {"role": "model", "parts": [part]}, **fields}]}

    first, *later = (frame(candidate({"text": piece})) for piece in PIECES)
    id, name, args = CALL
    last = {"functionCall": {"id": id, "name": name, "args": json.loads(args)}}
    usage = {"promptTokenCount": 7, "candidatesTokenCount": 3, "thoughtsTokenCount": 2}
    end = candidate(last if call else {"text": ""}, finishReason="STOP") | {"usageMetadata": usage}
    return Script(
        [frame(candidate({"text": THINKING, "thought": True})), first],
        [*later, frame(end)],
        json.dumps({"error": {"code": 503, "message": "overloaded"}}, indent=2).encode() + b"\n",
    )


def _ollama(call):
    def line(message, **fields):
        body = {"message": {"role": "assistant", "content": ""} | message, "done": False}
        return json.dumps(body | fields).encode() + b"\n"

    first, *later = (line({"content": piece}) for piece in PIECES)
    id, name, args = CALL
    asked = {"id": id, "function": {"name": name, "arguments": json.loads(args)}}
    end = line({}, done=True, done_reason="stop", prompt_eval_count=7, eval_count=5)
    return Script(
        [line({"thinking": THINKING}), first],
        [*later, *[line({"tool_calls": [asked]})] * call, end],
        b'{"error":"overloaded"}\n',
    )


def _ai_sdk(call):
    first, *later = (typed("text-delta", id="t", delta=piece) for piece in PIECES)
    id, name, args = CALL
    calls = [
        typed("tool-input-start", toolCallId=id, toolName=name),
        typed("tool-input-delta", toolCallId=id, inputTextDelta=args),
        typed("tool-input-available", toolCallId=id, toolName=name, input=json.loads(args)),
    ]
    return Script(
        [
            typed("start", messageId="up"),
            typed("start-step"),
            typed("reasoning-start", id="r"),
            typed("reasoning-delta", id="r", delta=THINKING),
            typed("reasoning-end", id="r"),
            typed("text-start", id="t"),
            first,
        ],
        [
            *(*later, typed("text-end", id="t"), *calls * call, typed("finish-step")),
            typed("finish", finishReason="tool-calls" if call else "stop"),
            DONE,
        ],
        typed("error", errorText="overloaded"),
    )


def _ag_ui(call):
    said, thought = f"said-{call}", f"thought-{call}"
    first, *later = (typed("TEXT_MESSAGE_CONTENT", messageId=said, delta=p) for p in PIECES)
    id, name, args = CALL
    calls = [
        typed("TOOL_CALL_START", toolCallId=id, toolCallName=name, parentMessageId=said),
        typed("TOOL_CALL_ARGS", toolCallId=id, delta=args),
        typed("TOOL_CALL_END", toolCallId=id),
    ]
    usage = [{"inputTokens": 7, "outputTokens": 5}]
    return Script(
        [
            typed("RUN_STARTED", threadId="t", runId="up"),
            typed("REASONING_MESSAGE_START", messageId=thought, role="reasoning"),
            typed("REASONING_MESSAGE_CONTENT", messageId=thought, delta=THINKING),
            typed("REASONING_MESSAGE_END", messageId=thought),
            typed("TEXT_MESSAGE_START", messageId=said, role="assistant"),
            first,
        ],
        [
            *(*later, typed("TEXT_MESSAGE_END", messageId=said), *calls * call),
            typed("RUN_FINISHED", threadId="t", runId="up", usage=usage),
        ],
        typed("RUN_ERROR", message="overloaded"),
    )


def _chat(call):
    first, *later = (typed("text", content=piece) for piece in PIECES)
    return Script(
        [typed("thinking", content=THINKING), first],
        [*later, typed("complete"), DONE],
        typed("error", content="overloaded"),
    )


def _task(call):
    step = {"node": "plan", "completed": 1, "total": 2}
    return Script(
        [frame({"run_id": "up", "thread_id": "t"}, "meta"), frame(step, "progress")],
        [frame(json.dumps(TEXT), "result")],
        frame({"error": "busy", "message": "overloaded"}, "error"),
    )


def _langgraph(call):
    def said(content):
        message = {"type": "AIMessageChunk", "id": "up", "content": content}
        return frame([message, {"langgraph_node": "agent"}], "messages")

    first, *later = map(said, PIECES)
    return Script(
        [frame({}, "metadata"), said([{"type": "thinking", "thinking": THINKING}]), first],
        [*later, frame({"status": "success"}, "end")],
        frame({"error": "Busy", "message": "overloaded"}, "error"),
    )


def _sse(call):
    return Script([frame("first", "note")], [frame(TEXT, "note")], b"")


MODELS = {
    "openai": _openai,
    "openai-responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "ollama": _ollama,
    "ai-sdk": _ai_sdk,
    "ag-ui": _ag_ui,
}
BACKENDS = MODELS | {"chat": _chat, "task": _task, "sse": _sse, "langgraph": _langgraph}


def script(dialect, call=False):
    return BACKENDS[dialect](call)
