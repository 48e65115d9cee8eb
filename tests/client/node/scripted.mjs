// A server that answers each request with the next step of a script, for faults that a real
// gateway does not make on demand.

import { once } from "node:events";
import { createServer } from "node:http";
import { text as readText } from "node:stream/consumers";

export const STARTED = "2026-01-01T00:00:00Z";
export const META = { type: "meta", run_id: "r1", thread_id: "t1", started_at: STARTED };
export const ENTRY = JSON.stringify({ run_id: "r1", thread_id: "t1", started_at_ms: 1234 });
export const REQUEST = { upstream: "chat", input: { message: "hi" } };
export const text = (content) => ({ type: "text", content });
export const end = (status = "completed") => ({ type: "complete", status });

/** Sends `events` with ids counted from `first`, and leaves the stream open. */
export const open =
  (events, first = 0) =>
  (response) => {
    response.writeHead(200, { "Content-Type": "text/event-stream" }).flushHeaders();
    events.forEach((event, n) =>
      response.write(`id: ${first + n}\ndata: ${JSON.stringify(event)}\n\n`),
    );
  };

export const closed =
  (events, first, tail = "") =>
  (response) => {
    open(events, first)(response);
    response.end(tail);
  };

export const json =
  (status, body = {}, headers = {}) =>
  (response) =>
    response.writeHead(status, headers).end(JSON.stringify(body));

export const hangUp = (response) => response.destroy();

export async function serve(t, ...script) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const { method, url, headers } = request;
    const seen = {
      line: `${method} ${url.split("?")[0]}`,
      headers,
      response,
      at: performance.now(),
    };
    seen.body = await readText(request);
    response.on("close", () => (seen.closed = true));
    requests.push(seen);
    (script.length > 1 ? script.shift() : script[0])(response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const entries = new Map();
  const storage = {
    getItem: (key) => entries.get(key) ?? null,
    setItem: (key, value) => entries.set(key, value),
    removeItem: (key) => entries.delete(key),
  };
  const url = `http://127.0.0.1:${server.address().port}`;
  const lines = () => requests.map(({ line }) => line);
  return { requests, lines, entries, options: { url, key: "k", storage, retryMs: 1 } };
}

export async function until(condition) {
  const deadline = Date.now() + 15000;
  while (!condition()) {
    if (Date.now() > deadline) throw new Error(`waited in vain for ${condition}`);
    await new Promise((resolve) => setTimeout(resolve, 2));
  }
}

/** The distinct statuses that `store` goes through from now on. */
export function statuses(store) {
  const seen = [];
  store.subscribe(({ status }) => status === seen.at(-1) || seen.push(status));
  return seen;
}
