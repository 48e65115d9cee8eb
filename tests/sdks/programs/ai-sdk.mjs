// The AI SDK's own chat, as `useChat` drives it, without React.

export class State {
  status = "ready";
  error = undefined;
  messages = [];
  onChange = () => {};
  snapshot(value) {
    return structuredClone(value);
  }
  pushMessage(message) {
    this.replaceMessage(this.messages.length, message);
  }
  popMessage() {
    this.messages = this.messages.slice(0, -1);
  }
  replaceMessage(index, message) {
    this.messages = this.messages.toSpliced(index, 1, structuredClone(message));
    this.onChange();
  }
}

async function open({ url, id, version = "ai", fetch }) {
  const ai = await import(version);
  const state = new State();
  const seen = { calls: [], finish: undefined };
  const chat = new ai.AbstractChat({
    id,
    state,
    transport: new ai.DefaultChatTransport({ api: url, fetch }),
    onToolCall: ({ toolCall }) => void seen.calls.push(toolCall),
    onFinish: (finish) => (seen.finish = finish),
  });
  const words = (type) =>
    chat.messages
      .filter((message) => message.role === "assistant")
      .flatMap((message) => message.parts)
      .map((part) => (part.type === type ? part.text : ""))
      .join("");
  const ending = () => {
    if (chat.error) return "failed";
    const reason = seen.finish?.finishReason;
    return reason ? "success" : "cancelled";
  };
  return {
    chat,
    seen,
    until: (text) =>
      new Promise((resolve) => (state.onChange = () => words("text") === text && resolve())),
    report: () => ({
      end: ending(),
      error: chat.error?.message,
      text: words("text"),
      thinking: words("reasoning"),
      calls: seen.calls.map((call) => [call.toolCallId, call.toolName, JSON.stringify(call.input)]),
      messages: chat.messages,
    }),
  };
}

async function answerCall({ chat, seen }) {
  const [{ toolName, toolCallId }] = seen.calls;
  await chat.addToolOutput({ tool: toolName, toolCallId, output: "Sunny" });
}

export async function ask(args) {
  const session = await open(args);
  await session.chat.sendMessage({ text: "hi" });
  if (session.seen.calls.length) {
    await answerCall(session);
    await session.chat.sendMessage();
  }
  return session.report();
}

export async function resume(args) {
  const session = await open(args);
  const { chat, until, report } = session;
  let before = "";
  if (args.afterTool) {
    await chat.sendMessage({ text: "hi" });
    await answerCall(session);
    before = report().text;
  }
  const sending = chat.sendMessage(args.afterTool ? undefined : { text: "hi" });
  await until(before + args.opening);
  await chat.stop();
  await sending;
  const resuming = chat.resumeStream();
  await until(before + args.opening);
  await fetch(args.release);
  await resuming;
  return report();
}

export async function stop(args) {
  const { chat, until, report } = await open(args);
  const sending = chat.sendMessage({ text: "hi" });
  await until(args.opening);
  await fetch(`${args.url}/${encodeURIComponent(args.id)}/stop`, { method: "POST" });
  await sending;
  return report();
}

export async function read({ body }) {
  const { chat, report } = await open({ url: "/", fetch: async () => new Response(body) });
  await chat.sendMessage({ text: "hi" });
  // An error of the client's own making is a refusal of the stream, not the run's failure.
  return chat.error && chat.error.name !== "Error" ? { end: `${chat.error}` } : report();
}

export async function roles({ body }) {
  const ai = await import("ai");
  const messages = await ai.convertToModelMessages(await ai.validateUIMessages(body));
  return messages.map((message) => message.role);
}
