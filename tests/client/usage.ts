// Compiled, never run: what the declarations must accept, and what they must refuse.

import * as client from "runwire-client";
import type { ChannelSnapshot, RunEvent, Task, TaskSnapshot } from "runwire-client";

const task = client.createTask<{ summary: string }>({
  key: "k",
  storage: localStorage,
  headers: async () => ({ Authorization: "Bearer token" }),
  fetch,
  onEvent: (event, frame) => event.type === "text" && event.content.length + frame.id.length,
});
const last = await task.submit({ sources: [{ upstream: "a", input: {}, optional: true }] });
last.result?.summary.toUpperCase();
for (const step of last.timeline) step.type === "tool" ? step.toolName : step.content;

// @ts-expect-error: a request needs its upstream
task.submit({ input: {} });
// @ts-expect-error: there is no such status
last.status === "done";
// @ts-expect-error: snapshots are read-only
last.text = "";
// @ts-expect-error: a channel needs its name
client.followChannel({});

for await (const { data } of client.iterateSse(new Response())) {
  client.applyEvent(client.initialState, JSON.parse(data) as RunEvent);
}

// The test writes the names that exist at run time into names.ts. Each must be declared, and each
// that is declared must exist.
import * as names from "./names.js";
type Same<A, B> = [A, B] extends [B, A] ? true : false;
true satisfies Same<keyof typeof client, names.Exports>;
true satisfies Same<keyof Task, names.Task>;
true satisfies Same<keyof TaskSnapshot, names.TaskSnapshot>;
true satisfies Same<keyof client.Channel, names.Channel>;
true satisfies Same<keyof ChannelSnapshot, names.ChannelSnapshot>;
true satisfies Same<RunEvent["type"], names.EventTypes>;
