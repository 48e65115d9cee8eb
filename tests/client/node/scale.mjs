// Prints the CPU milliseconds that the client takes for large runs and for runs a tenth the size.

import { applyEvent, createTask, initialState } from "../../../gateway/static/client.js";

const times = (count, make) => Array.from({ length: count }, (_, n) => make(n));
const text = (content) => ({ type: "text", content });
const step = (n) =>
  [
    { type: "thinking", content: "hm" },
    { type: "tool_start", toolCallId: `c${n >> 2}`, toolName: "search" },
    { type: "tool_args", toolCallId: `c${n >> 2}`, content: "{}" },
    { type: "tool_end", toolCallId: `c${n >> 2}`, toolName: "search" },
  ][n % 4];
const node = (n) => ({ type: "progress", node: `n${n}`, completed: n, total: n });

function streamed(events, chunkBytes) {
  const all = [
    { type: "meta", run_id: "r", thread_id: "t" },
    ...events,
    { type: "complete", status: "completed" },
  ];
  const bytes = Buffer.from(
    all.map((event, n) => `id: ${n}\ndata: ${JSON.stringify(event)}\n\n`).join(""),
  );
  const chunks = times(Math.ceil(bytes.length / chunkBytes), (n) =>
    bytes.subarray(n * chunkBytes, (n + 1) * chunkBytes),
  );
  const headers = { "Content-Type": "text/event-stream" };
  const fetch = async () => new Response(ReadableStream.from(chunks), { headers });
  return () => createTask({ url: "http://127.0.0.1", fetch }).submit({});
}

const reduced = (events) => () =>
  [...events, { type: "complete", status: "completed" }].reduce(applyEvent, initialState);

const JOBS = {
  "100,000 text events, streamed": (size) =>
    streamed(
      times(size * 1e4, () => text("word ")),
      1400,
    ),
  "100,000 thinking and tool events, streamed": (size) => streamed(times(size * 1e4, step), 1400),
  "100,000 nodes, reduced": (size) => reduced(times(size * 1e4, node)),
  "one 10 MB event in 1,400-byte chunks": (size) => streamed([text("x".repeat(size * 1e6))], 1400),
};

async function measure(job) {
  const before = process.cpuUsage();
  const state = { ...(await job()) };
  if (state.endStatus !== "completed") throw new Error(JSON.stringify(state.error));
  const { user, system } = process.cpuUsage(before);
  return Math.round((user + system) / 1000);
}

const figures = {};
for (const [name, prepare] of Object.entries(JOBS)) {
  figures[name] = { tenth: await measure(prepare(1)), whole: await measure(prepare(10)) };
}
console.log(JSON.stringify(figures, null, 2));
