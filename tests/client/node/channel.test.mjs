import assert from "node:assert/strict";
import { test } from "node:test";
import { GatewayError, followChannel } from "../../../gateway/static/client.js";
import { META, REQUEST, closed, end, hangUp, json, open, serve, text, until } from "./scripted.mjs";

const of = (run_id, ...events) => events.map((event) => ({ ...event, run_id }));
const summary = (channel) =>
  channel.getSnapshot().runs.map((run) => [run.runId, run.text, run.endStatus]);

test("runs are kept apart across a drop, and a gap ends the run that it names", async (t) => {
  const { options, requests } = await serve(
    t,
    closed([...of("a", META, text("1")), ...of("b", META, text("x"))], 0, "id: moved\n\n"),
    open([...of("a", text("2"), end()), ...of("b", { type: "gap" })], 4),
  );
  const channel = followChannel({ ...options, channel: "a b/c" });
  t.after(channel.subscribe(() => {}));
  await until(() => channel.getSnapshot().gaps.length);
  assert.deepEqual(summary(channel), [
    ["a", "12", "completed"],
    ["b", "x", "gone"],
  ]);
  assert.deepEqual(channel.getSnapshot().gaps, ["b"]);
  assert.equal(requests[1].line, "GET /v1/channels/a%20b%2Fc/events");
  assert.equal(requests[1].headers["last-event-id"], "moved");
});

test("the connection lasts as long as there is a subscriber", async (t) => {
  const { options, requests } = await serve(
    t,
    open(of("a", META, text("1"))),
    open(of("a", text("2")), 2),
  );
  const channel = followChannel({ ...options, channel: "c" });
  const leave = [channel.subscribe(() => {}), channel.subscribe(() => {})];
  await until(() => channel.getSnapshot().runs[0]?.text);
  for (const unsubscribe of leave) unsubscribe();
  await until(() => requests[0].closed);
  t.after(channel.subscribe(() => {}));
  await until(() => channel.getSnapshot().runs[0].text === "12");
  assert.deepEqual(
    requests.map(({ headers }) => headers["last-event-id"]),
    [undefined, "1"],
  );
});

test("a submit goes into the channel, and is retried under one key", async (t) => {
  const { options, requests } = await serve(t, hangUp, json(202, { run_id: "a" }));
  assert.equal((await followChannel({ ...options, channel: "c" }).submit(REQUEST)).run_id, "a");
  assert.deepEqual(JSON.parse(requests[1].body), { ...REQUEST, channel: "c", stream: false });
  assert.equal(requests[0].headers["idempotency-key"], requests[1].headers["idempotency-key"]);
});

test("a refusal shows in the snapshot, and rejects a cancel", async (t) => {
  const { options } = await serve(t, json(401, { error: "unauthorized", message: "Sign in." }));
  const channel = followChannel({ ...options, channel: "c" });
  t.after(channel.subscribe(() => {}));
  await until(() => channel.getSnapshot().status === "errored");
  assert.deepEqual(channel.getSnapshot().error, {
    code: "unauthorized",
    message: "Sign in.",
    status: 401,
  });
  await assert.rejects(channel.cancel(), GatewayError);
});
