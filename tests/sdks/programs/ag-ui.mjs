import { HttpAgent } from "@ag-ui/client";
import { RunAgentInputSchema } from "@ag-ui/core/schemas";

function open({ url, id, fetch }) {
  const initialMessages = [{ id: "asked", role: "user", content: "hi" }];
  const agent = new HttpAgent({ url, threadId: id, initialMessages, fetch });
  const seen = {};
  let onText = () => {};
  agent.subscribe({
    onMessagesChanged: ({ messages }) => void onText(words("assistant", messages)),
    onRunFinishedEvent: ({ event }) => {
      Object.assign(seen, { end: event.outcome?.type ?? "success", error: undefined });
    },
    onRunErrorEvent: ({ event }) => {
      seen.end = event.code === "cancelled" ? "cancelled" : "failed";
      seen.error = event.message;
    },
  });
  const words = (role, messages = agent.messages) =>
    messages.map((message) => (message.role === role && message.content) || "").join("");
  const calls = () => agent.messages.flatMap((message) => message.toolCalls ?? []);
  return {
    agent,
    calls,
    run: (runId) =>
      agent
        .runAgent({ runId })
        .catch((error) => Object.assign(seen, { end: "thrown", error: error.message })),
    until: (text) => new Promise((resolve) => (onText = (now) => now === text && resolve())),
    report: () => ({
      ...seen,
      text: words("assistant"),
      thinking: words("reasoning"),
      calls: calls().map((call) => [call.id, call.function.name, call.function.arguments]),
      messages: agent.messages,
      state: agent.state,
    }),
  };
}

export async function ask(args) {
  const { agent, run, calls, report } = open(args);
  await run("first");
  const [call] = calls();
  if (call && agent.messages.every((message) => message.role !== "tool")) {
    agent.addMessage({ id: "answer", role: "tool", toolCallId: call.id, content: "Sunny" });
    await run("second");
  }
  return report();
}

export async function resume(args) {
  const { agent, run, until, report } = open(args);
  agent.setState(args.state ?? {});
  const running = run("only");
  await until(args.opening);
  agent.abortRun();
  await running;
  agent.subscribe({ onRunStartedEvent: () => void fetch(args.release) });
  await run("only");
  return report();
}

export async function stop(args) {
  const { run, until, report } = open(args);
  const running = run("only");
  await until(args.opening);
  await fetch(`${args.url}/${encodeURIComponent(args.id)}/stop`, { method: "POST" });
  await running;
  return report();
}

export async function read({ body }) {
  const headers = { "content-type": "text/event-stream" };
  const { run, report } = open({ url: "/", fetch: async () => new Response(body, { headers }) });
  await run("only");
  return report();
}

export function roles({ body }) {
  return RunAgentInputSchema.parse(body).messages.map((message) => message.role);
}
