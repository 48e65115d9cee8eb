// node sdk.mjs API_URL QUESTION: uses the JS SDK as an application would, and prints what it saw.
import { Client } from "@langchain/langgraph-sdk";

const [apiUrl, content] = process.argv.slice(2);
const client = new Client({ apiUrl, apiKey: null, defaultHeaders: { "X-User": "ann" } });
const collect = async (stream) => {
  const parts = [];
  for await (const { event, data } of stream) parts.push({ event, data });
  return parts;
};

const { thread_id: thread } = await client.threads.create({ metadata: { title: "js" } });
let run;
const streamed = await collect(
  client.runs.stream(thread, "chat", {
    input: { messages: [{ type: "human", content }] },
    streamMode: ["messages-tuple", "values"],
    onRunCreated: (created) => (run = created.run_id),
  }),
);
const joined = await collect(
  client.runs.joinStream(thread, run, { lastEventId: "-1", streamMode: ["values"] }),
);
const { status } = await client.runs.get(thread, run);
const state = await client.threads.getState(thread);
const found = await client.threads.search({ metadata: { title: "js" } });
await client.runs.cancel(thread, run);
const waited = await client.runs.wait(null, "pipeline", { input: { steps: [] } });
const listed = found.some((each) => each.thread_id === thread);
console.log(JSON.stringify({ streamed, joined, status, values: state.values, listed, waited }));
