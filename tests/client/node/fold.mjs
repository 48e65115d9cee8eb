// Reads logs of events, and writes the state that applyEvent makes of each.

import assert from "node:assert/strict";
import { json } from "node:stream/consumers";
import { applyEvent, initialState } from "../../../gateway/static/client.js";

function fold(log) {
  const states = [initialState];
  for (const event of log) states.push(applyEvent(states.at(-1), Object.freeze(event)));
  // Whenever a state is read, and whether or not it has been through JSON, it is the same.
  let copy = initialState;
  const copies = log.map((event) => (copy = JSON.parse(JSON.stringify(applyEvent(copy, event)))));
  for (let at = log.length; at > 0; at--) assert.deepEqual({ ...states[at] }, copies[at - 1]);
  return states.at(-1);
}

console.log(JSON.stringify((await json(process.stdin)).map(fold)));
