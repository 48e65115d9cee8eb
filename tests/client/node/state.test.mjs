import assert from "node:assert/strict";
import { test } from "node:test";
import { applyEvent, initialState, iterateSse } from "../../../gateway/static/client.js";

const thinking = (content, source) => ({ type: "thinking", content, source });
const tool = { toolCallId: "c", toolName: "search" };

test("the timeline merges neighbouring thinking, and completes a tool in its place", () => {
  const running = [thinking("a"), thinking("b"), { type: "tool_start", ...tool }].reduce(
    applyEvent,
    initialState,
  );
  const later = [
    thinking("c"),
    thinking("d", "other"),
    { type: "error", code: "slow", content: "Retrying." },
    { type: "tool_end", ...tool, result: 0 },
  ].reduce(applyEvent, running);
  assert.deepEqual(later.timeline, [
    { type: "thinking", content: "ab" },
    { type: "tool", ...tool, args: "", status: "completed", result: 0 },
    { type: "thinking", content: "c" },
    { type: "thinking", content: "d", source: "other" },
    { type: "error", code: "slow", content: "Retrying." },
  ]);
  assert.equal(running.timeline[1].status, "running");
});

test("nodes hold the latest progress of each, in order of first appearance", () => {
  const progress = (node, completed) => ({ node, completed, total: 9 });
  const all = [progress("9", 1), progress("__proto__", 2), progress("1", 3), progress("9", 4)];
  const state = all.map((fields) => ({ type: "progress", ...fields })).reduce(applyEvent, null);
  assert.deepEqual([state.nodes, state.progress], [[all[3], all[1], all[2]], all[3]]);
});

test("what an event leaves alone keeps its identity", () => {
  const before = applyEvent(initialState, thinking("a"));
  assert.equal(applyEvent(before, { type: "text", content: "b" }).timeline, before.timeline);
  assert.equal(applyEvent(before, { type: "constructor" }), before);
});

test("leaving iterateSse early closes the response", async () => {
  let cancelled = false;
  const body = new ReadableStream({
    pull: (controller) => controller.enqueue(Buffer.from("data: a\n\n")),
    cancel: () => (cancelled = true),
  });
  for await (const _ of iterateSse(new Response(body))) break;
  assert.ok(cancelled);
});
