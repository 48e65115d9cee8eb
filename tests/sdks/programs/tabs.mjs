// Pages that show one chat, each with the SDK's helpers for sending by itself.
import { setTimeout } from "node:timers/promises";
import { State } from "./ai-sdk.mjs";

const tabs = new Map();

export async function open({ tab, url, id, version, messages, output, tells }) {
  const ai = await import(version === 6 ? "ai" : "ai7");
  const state = Object.assign(new State(), { messages });
  const seen = { ran: 0, sent: 0, ended: 0 };
  const request = (url, init) => {
    if (init.method === "POST") seen.sent++;
    if (init.method === "POST" || !tells) return fetch(url, init);
    const body = JSON.stringify({ message: chat.lastMessage, sdk: version });
    return fetch(url, { method: "POST", headers: { "Content-Type": "application/json" }, body });
  };
  const chat = new ai.AbstractChat({
    id,
    state,
    transport: new ai.DefaultChatTransport({ api: url, fetch: request }),
    sendAutomaticallyWhen: (chat) =>
      ai.lastAssistantMessageIsCompleteWithToolCalls(chat) ||
      ai.lastAssistantMessageIsCompleteWithApprovalResponses(chat),
    onToolCall({ toolCall: { toolCallId } }) {
      seen.ran++;
      if (output) chat.addToolOutput({ toolCallId, output });
    },
    onFinish: () => seen.ended++,
  });
  tabs.set(tab, { ai, chat, seen });
  return {};
}

export function call({ tab, method, argument }) {
  tabs.get(tab).chat[method](argument ?? undefined);
  return {};
}

export async function look({ tab }) {
  const { ai, chat, seen } = tabs.get(tab);
  await setTimeout(); // what the SDK does by itself takes only microtasks to begin
  const { messages, status, error } = chat;
  const invalid = await ai.validateUIMessages({ messages }).then(() => null, String);
  return { ...seen, messages, status, error: error?.message ?? null, invalid };
}
