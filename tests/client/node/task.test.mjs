import assert from "node:assert/strict";
import { test } from "node:test";
import { createTask } from "../../../gateway/static/client.js";
import {
  ENTRY,
  META,
  REQUEST,
  STARTED,
  closed,
  end,
  hangUp,
  json,
  open,
  serve,
  statuses,
  text,
  until,
} from "./scripted.mjs";

const START = "POST /v1/runs";
const LIST = "GET /v1/runs";
const READ = "GET /v1/runs/r1/events";
const CANCEL = "POST /v1/runs/r1/cancel";
const WHOLE = closed([META, text("a"), end()]);

test("a run is remembered while it streams, and forgotten at its end", async (t) => {
  const { options, entries, requests } = await serve(t, open([META, text("a")]));
  const task = createTask(options);
  const seen = statuses(task);
  const done = task.submit(REQUEST);
  await until(() => task.getSnapshot().text === "a");
  assert.deepEqual(JSON.parse(entries.get("k")), {
    run_id: "r1",
    thread_id: "t1",
    started_at_ms: Date.parse(STARTED),
  });
  assert.equal(task.getSnapshot(), task.getSnapshot());
  requests[0].response.write(`id: 2\ndata: ${JSON.stringify(end())}\n\n`);
  assert.equal(await done, task.getSnapshot());
  assert.deepEqual(seen, ["submitting", "streaming", "completed"]);
  assert.equal(entries.size, 0);
});

test("a stored run is re-attached with its original clock, subscriber or not", async (t) => {
  const { options, entries, lines } = await serve(t, WHOLE);
  entries.set("k", ENTRY);
  const task = createTask(options);
  assert.equal(task.getSnapshot().status, "reattaching");
  await until(() => task.getSnapshot().status === "completed");
  const { text, startedAtMs, isReattached } = task.getSnapshot();
  assert.deepEqual([text, startedAtMs, isReattached, lines()], ["a", 1234, true, [READ]]);
});

test("a stream that closes, even on [DONE] or inside a frame, is resumed", async (t) => {
  const { options, requests, lines } = await serve(
    t,
    closed([META, text("a")], 0, "data: [DONE]\n\n"),
    closed([text("b")], 2, 'id: 3\ndata: {"type":"text","content":"c"}\n'),
    ...[408, 429, 500, 502, 503, 504].map((status) => json(status)),
    (response) => response.end("<h1>Sign in to the Wi-Fi</h1>"),
    hangUp,
    closed([text("c"), end()], 3),
  );
  const task = createTask({ ...options, maxRetryMs: 5, attempts: 2 });
  const seen = statuses(task);
  assert.equal((await task.submit(REQUEST)).text, "abc");
  assert.deepEqual(lines(), [START, ...Array(10).fill(READ)]);
  assert.deepEqual(
    requests.map((r) => r.headers["last-event-id"]),
    [undefined, "1", ...Array(9).fill("2")],
  );
  assert.deepEqual(seen, [
    "submitting",
    "streaming",
    "reattaching",
    "streaming",
    "reattaching",
    "streaming",
    "completed",
  ]);
});

test("a silent connection is replaced, and one with heartbeats is kept", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const stream = new TransformStream();
  const writer = stream.writable.getWriter();
  const turn = () => new Promise(setImmediate);
  let signal;
  const fetch = async (_, init) => {
    signal = init.signal;
    return new Response(stream.readable, { headers: { "Content-Type": "text/event-stream" } });
  };
  createTask({ url: "http://127.0.0.1", fetch }).attach("r1");
  for (let beat = 0; beat < 5; beat++) {
    await writer.write(Buffer.from(": heartbeat\n\n"));
    await turn();
    t.mock.timers.tick(14000);
  }
  assert.equal(signal.aborted, false);
  t.mock.timers.tick(1000);
  assert.equal(signal.aborted, true);
});

test("after a silence the run is read on from its cursor", async (t) => {
  const { options } = await serve(t, (response) =>
    (response.req.headers["last-event-id"]
      ? closed([text("b"), end()], 2)
      : open([META, text("a")]))(response),
  );
  assert.equal((await createTask({ ...options, silenceMs: 150 }).submit(REQUEST)).text, "ab");
});

test("waits double up to their bound, have jitter, and add what the gateway asks", async (t) => {
  const refusals = [...Array(5).fill(json(502)), json(503, {}, { "Retry-After": "3" })];
  const { options } = await serve(t, ...refusals, WHOLE);
  const waits = [];
  const real = setTimeout;
  t.mock.method(Math, "random", () => 0.5);
  t.mock.method(globalThis, "setTimeout", (wake, ms, ...rest) =>
    new Error().stack.includes("at sleep")
      ? (waits.push(ms), real(wake, 0))
      : real(wake, ms, ...rest),
  );
  await createTask({ ...options, retryMs: 400, maxRetryMs: 4000 }).submit(REQUEST);
  assert.deepEqual(waits, [300, 600, 1200, 2400, 3000, 6000]);
});

test("a submit is retried under one key, and the next submit has another", async (t) => {
  const { options, requests } = await serve(t, hangUp, json(503), closed([]), WHOLE);
  const task = createTask(options);
  assert.equal((await task.submit(REQUEST)).status, "completed");
  assert.equal((await task.submit(REQUEST)).text, "a");
  const keys = requests.map(({ headers }) => headers["idempotency-key"]);
  assert.deepEqual(
    keys.map((key) => key === keys[0]),
    [true, true, true, true, false],
  );
});

test("a cancel that did not get through is sent after the reload", async (t) => {
  const { options, entries, lines } = await serve(t, open([META, text("a")]), json(503), json(200, {}));
  const task = createTask({ ...options, attempts: 1 });
  task.submit(REQUEST);
  await until(() => task.getSnapshot().text === "a");
  await task.cancel();
  assert.equal(createTask(options).getSnapshot().status, "idle");
  await until(() => entries.size === 0);
  assert.deepEqual(lines(), [START, CANCEL, CANCEL]);
});

test("a page's other requests wait for the cookie that its first one brings", async () => {
  const answers = [];
  const fetch = () => new Promise((answer) => answers.push(answer));
  const tasks = [1, 2, 3].map(() => createTask({ url: "http://127.0.0.1/new", fetch }));
  tasks.forEach((task) => task.attach("r1"));
  await new Promise(setImmediate);
  assert.equal(answers.length, 1);
  answers[0](new Response("", { status: 410 }));
  await until(() => answers.length === 3);
  answers.slice(1).forEach((answer) => answer(new Response("", { status: 410 })));
});

test("a submit during a run starts nothing", async (t) => {
  const { options, lines } = await serve(t, WHOLE);
  const task = createTask(options);
  const force = { force: true };
  await Promise.all([
    task.submit(REQUEST, force),
    task.submit(REQUEST, force),
    task.submit(REQUEST),
  ]);
  assert.deepEqual(lines(), [START]);
});

test("a forced submit cancels the run before it", async (t) => {
  const answer = (response) =>
    (response.req.url.endsWith("cancel")
      ? json(200)
      : closed([{ ...META, run_id: "r2" }, text("b"), end()]))(response);
  const { options, requests, lines } = await serve(t, open([META, text("a")]), answer);
  const task = createTask(options);
  task.submit(REQUEST);
  await until(() => task.getSnapshot().text === "a");
  const { runId, text: shown } = await task.submit(REQUEST, { force: true });
  await until(() => lines().includes(CANCEL));
  assert.deepEqual([runId, shown], ["r2", "b"]);
  assert.equal(JSON.parse(requests.findLast(({ line }) => line === START).body).force, true);
});

/** Leaves in storage what a page does that goes before its submit is answered. */
async function leaveUnanswered({ options, requests }, request = REQUEST) {
  const task = createTask(options);
  task.submit(request);
  await until(() => requests.length);
  task.close();
  return JSON.parse(requests[0].body).key;
}

const listed = (...ids) => json(200, { runs: ids.map((run_id) => ({ run_id })) });

test("an unanswered submit is found by its key, even if it arrives late", async (t) => {
  const server = await serve(t, () => {}, listed(), json(502), listed("r1"), WHOLE);
  const key = await leaveUnanswered(server);
  const task = createTask(server.options);
  await until(() => task.getSnapshot().status === "completed");
  const { text, startedAtMs } = task.getSnapshot();
  assert.deepEqual([text, startedAtMs, server.entries.size], ["a", Date.parse(STARTED), 0]);
  assert.deepEqual(server.lines(), [START, LIST, LIST, LIST, READ]);
  assert.equal(server.requests[1].response.req.url, `/v1/runs?key=${key}&limit=1`);
});

test("an unanswered submit that never arrived takes no older run for its own", async (t) => {
  const older = (response) =>
    (response.req.url.includes("status=running") ? listed() : listed("r1"))(response);
  const server = await serve(t, () => {}, older);
  assert.equal(await leaveUnanswered(server, { ...REQUEST, key: "mine" }), "mine");
  const task = createTask(server.options);
  await until(() => task.getSnapshot().status === "idle");
  assert.deepEqual([server.lines(), server.entries.size], [[START, LIST, LIST, LIST, LIST], 0]);
});

test("a cancel while the run is being looked for reaches it", async (t) => {
  const server = await serve(t, () => {}, listed("r1"), open([META]), json(200));
  await leaveUnanswered(server);
  await createTask(server.options).cancel();
  assert.deepEqual([server.lines().at(-1), server.entries.size], [CANCEL, 0]);
});

test("a cancel while submitting reaches the run once its id is known", async (t) => {
  const { options, requests, lines, entries } = await serve(t, () => {}, json(502), json(200));
  const task = createTask(options);
  task.submit(REQUEST);
  await until(() => requests.length);
  const cancelled = task.cancel();
  assert.equal(task.getSnapshot().status, "idle");
  open([META, text("a")])(requests[0].response);
  await cancelled;
  assert.deepEqual(lines(), [START, CANCEL, CANCEL]);
  assert.deepEqual(
    [task.getSnapshot().status, task.getSnapshot().text, entries.size],
    ["idle", "", 0],
  );
});

test("a cancel that cannot be delivered is reported", async (t) => {
  const { options } = await serve(t, open([META]), hangUp);
  const task = createTask({ ...options, attempts: 2 });
  task.submit(REQUEST);
  await until(() => task.getSnapshot().runId);
  await task.cancel();
  assert.deepEqual(
    [task.getSnapshot().status, task.getSnapshot().error.code],
    ["errored", "unreachable"],
  );
});

for (const [ending, status] of Object.entries({
  failed: "errored",
  cancelled: "idle",
  interrupted: "completed",
})) {
  test(`a run that ends ${ending} gives ${status}`, async (t) => {
    const { options, entries } = await serve(t, closed([META, end(ending)]));
    const last = await createTask(options).submit(REQUEST);
    assert.deepEqual([last.status, last.endStatus, entries.size], [status, ending, 0]);
  });
}

for (const [code, answer, tries] of [
  ["too_many_runs", json(429, { error: "too_many_runs", message: "Wait." }), 1],
  ["draining", json(503, { error: "draining", message: "Wait." }), 3],
  ["unreachable", hangUp, 3],
  ["not_a_stream", (response) => response.end("<!doctype html>"), 1],
  ["bad_event", closed([], 0, "data: hello\n\n"), 1],
]) {
  test(`a submit that meets ${code} says so`, async (t) => {
    const { options, requests, entries } = await serve(t, answer);
    const { status, error } = await createTask({ ...options, attempts: 3 }).submit(REQUEST);
    assert.deepEqual([status, error.code, requests.length], ["errored", code, tries]);
    assert.equal(entries.size, 0);
  });
}

test("without a page, a missing url is reported at once", async () => {
  assert.equal((await createTask({ key: "k" }).submit(REQUEST)).error.code, "bad_url");
});

for (const refusal of [400, 401, 403, 404, 410]) {
  const [status, kept] = refusal === 401 ? ["errored", 1] : ["idle", 0];
  test(`a re-attach that meets ${refusal} gives ${status}`, async (t) => {
    const { options, entries } = await serve(t, json(refusal));
    entries.set("k", ENTRY);
    const task = createTask(options);
    await until(() => task.getSnapshot().status === status);
    assert.equal(entries.size, kept);
  });
}

test("storage that throws is done without", async (t) => {
  const { options } = await serve(t, WHOLE);
  const refuse = () => assert.fail("blocked");
  const storage = { getItem: refuse, setItem: refuse, removeItem: refuse };
  assert.equal((await createTask({ ...options, storage }).submit(REQUEST)).status, "completed");
});

test("headers are asked for before each request", async (t) => {
  const { options, requests } = await serve(t, closed([META]), closed([end()], 1));
  let token = 0;
  await createTask({ ...options, headers: async () => ({ "X-Token": ++token }) }).submit(REQUEST);
  assert.deepEqual(
    requests.map(({ headers }) => headers["x-token"]),
    ["1", "2"],
  );
});

test("a listener that throws disturbs neither the stream nor other listeners", async (t) => {
  const { options, lines } = await serve(t, WHOLE);
  const logged = t.mock.method(console, "error", () => {});
  const task = createTask({ ...options, onEvent: () => assert.fail("a bug") });
  task.subscribe(() => assert.fail("a bug"));
  const seen = statuses(task);
  await task.submit(REQUEST);
  assert.deepEqual([seen.at(-1), lines()], ["completed", [START]]);
  assert.ok(logged.mock.callCount() >= 5);
});

test("a twin that nobody listens to gives up its connection", async (t) => {
  const { options, entries, requests } = await serve(t, open([META]));
  entries.set("k", ENTRY);
  const [task] = [createTask(options), createTask(options)];
  await until(() => requests.length === 2);
  task.subscribe(() => {})();
  task.subscribe(() => {});
  await until(() => requests.some((request) => request.closed));
  for (const { response } of requests) response.write(`id: 1\ndata: ${JSON.stringify(end())}\n\n`);
  await until(() => task.getSnapshot().status === "completed");
  assert.equal(requests.length, 2);
});

test("close stops reading, and the next subscriber carries on from the cursor", async (t) => {
  const { options, requests, lines } = await serve(
    t,
    open([META, text("a")]),
    closed([text("b"), end()], 2),
  );
  const task = createTask(options);
  task.submit(REQUEST);
  await until(() => task.getSnapshot().text === "a");
  task.close();
  await until(() => requests[0].closed);
  task.subscribe(() => {});
  await until(() => task.getSnapshot().status === "completed");
  assert.deepEqual(
    [task.getSnapshot().text, lines(), requests[1].headers["last-event-id"]],
    ["ab", [START, READ], "1"],
  );
});
