import OpenAI from "openai";

const ASKED = [{ role: "user", content: "hi" }];

function open({ url }) {
  const client = new OpenAI({ baseURL: url, apiKey: "unused", maxRetries: 0 });
  const seen = { end: "success", text: "", thinking: "", calls: [], chunks: 0 };
  const take = ({ choices: [{ delta }] }) => {
    seen.chunks += 1;
    seen.text += delta.content ?? "";
    seen.thinking += delta.reasoning_content ?? "";
  };
  const report = async (work) => {
    try {
      await work();
    } catch (error) {
      seen.end = error.code === "cancelled" ? "cancelled" : "failed";
      seen.error = error.message;
    }
    return seen;
  };
  const create = (headers) =>
    client.chat.completions
      .create({ model: "m", messages: ASKED, stream: true }, { headers })
      .withResponse();
  return { client, seen, take, report, create };
}

export function ask(args) {
  const { client, seen, take, report } = open(args);
  const turn = async (messages) => {
    const stream = client.chat.completions.stream({ model: "m", messages }).on("chunk", take);
    return (await stream.finalChatCompletion()).choices[0].message;
  };
  return report(async () => {
    const message = await turn(ASKED);
    for (const call of message.tool_calls ?? []) {
      seen.calls.push([call.id, call.function.name, call.function.arguments]);
      await turn([...ASKED, message, { role: "tool", tool_call_id: call.id, content: "Sunny" }]);
    }
  });
}

export function resume(args) {
  const { seen, take, report, create } = open(args);
  return report(async () => {
    const { data, response } = await create();
    for await (const chunk of data) {
      take(chunk);
      if (seen.text === args.opening) break;
    }
    const cursor = `${response.headers.get("x-run-id")}.${seen.chunks}.openai`;
    const again = await create({ "Last-Event-ID": cursor });
    await fetch(args.release);
    for await (const chunk of again.data) take(chunk);
  });
}

export function stop(args) {
  const { client, seen, take, report, create } = open(args);
  return report(async () => {
    const { data, response } = await create();
    for await (const chunk of data) {
      take(chunk);
      if (seen.text === args.opening) {
        await client.post(`/runs/${response.headers.get("x-run-id")}/cancel`);
      }
    }
  });
}
