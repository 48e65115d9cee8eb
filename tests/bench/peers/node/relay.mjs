// A resumable relay on Node, resumable-stream and Redis. Arguments: port, upstream URL, Redis URL.
import { randomBytes } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { createParser } from "eventsource-parser";
import { createClient } from "redis";
import { createResumableStreamContext } from "resumable-stream";

const [port, upstream, url] = process.argv.slice(2);
const context = createResumableStreamContext({
  waitUntil: null,
  publisher: await createClient({ url }).connect(),
  subscriber: await createClient({ url }).connect(),
});

// Whatever one read of the upstream holds goes on as one chunk, so as one write and one PUBLISH.
async function pump(runId, input, controller) {
  let frames = "";
  let count = 0;
  let status = "failed";
  const add = (event) => (frames += `id: ${runId}.${++count}\ndata: ${JSON.stringify(event)}\n\n`);
  const flush = () => {
    if (frames) controller.enqueue(frames);
    frames = "";
  };
  const parser = createParser({
    onEvent({ data }) {
      if (data === "[DONE]") return void (status = "completed");
      const content = JSON.parse(data).choices[0]?.delta.content;
      if (content) add({ type: "text", content });
    },
  });
  add({ type: "meta", run_id: runId });
  try {
    const response = await fetch(`${upstream}/chat/completions`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify(input),
    });
    const decoder = new TextDecoder();
    for await (const data of response.body) {
      parser.feed(decoder.decode(data, { stream: true }));
      flush();
    }
  } catch (error) {
    console.error(error);
  }
  add({ type: "complete", status });
  flush();
  controller.close();
}

async function open(request) {
  if (request.method === "GET") {
    const runId = request.url.split("/")[3];
    return [runId, await context.resumeExistingStream(runId)];
  }
  const { input } = await json(request);
  const runId = randomBytes(10).toString("hex");
  const source = () => new ReadableStream({ start: (controller) => pump(runId, input, controller) });
  return [runId, await context.createNewResumableStream(runId, source)];
}

createServer(async (request, response) => {
  const [runId, stream] = await open(request);
  if (!stream) return response.writeHead(204).end();
  const location = `/v1/runs/${runId}/events`;
  response.writeHead(200, { "content-type": "text/event-stream", location });
  for await (const frames of stream) {
    if (response.destroyed) break;
    response.write(frames);
  }
  response.end();
}).listen({ port: Number(port), host: "127.0.0.1", backlog: 4096 });
