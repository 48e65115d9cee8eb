// The body that each dialect takes for a conversation of { role, content } messages.

const newId = () => `${Date.now().toString(36)}${Math.random().toString(36).slice(2)}`;
const lastMessage = (messages) => messages.at(-1).content;

const MODEL_BODIES = {
  openai: (messages) => ({ messages }),
  ollama: (messages) => ({ messages }),
  "openai-responses": (messages) => ({ input: messages }),
  anthropic: (messages) => ({ messages }),
  gemini: (messages) => ({
    contents: messages.map(({ role, content }) => ({
      role: role === "user" ? "user" : "model",
      parts: [{ text: content }],
    })),
  }),
};

const AGENT_BODIES = {
  chat: (messages, channel) => ({ message: lastMessage(messages), conversationId: channel }),
  sse: (messages) => ({ message: lastMessage(messages) }),
  langgraph: (messages) => ({ input: { messages } }),
  "ai-sdk": (messages, channel) => ({
    id: channel,
    trigger: "submit-message",
    messages: messages.map(({ role, content }) => ({
      id: newId(),
      role,
      parts: [{ type: "text", text: content }],
    })),
  }),
  "ag-ui": (messages, channel) => ({
    threadId: channel,
    runId: newId(),
    messages: messages.map((message) => ({ id: newId(), ...message })),
    state: {},
    tools: [],
    context: [],
    forwardedProps: {},
  }),
};

const BODIES = { ...MODEL_BODIES, ...AGENT_BODIES };

export const newChannel = () => `console-${newId().slice(0, 14)}`;
export const canChat = ({ dialect }) => dialect in BODIES;
export const canWork = ({ dialect }) => ["task", "langgraph", "sse"].includes(dialect);

/** The field that says who should answer, for the dialects that have one. */
export function choiceField({ dialect }) {
  if (dialect in MODEL_BODIES) return "model";
  return dialect === "langgraph" ? "assistant_id" : null;
}

export function chatInput(upstream, messages, { channel, choice }) {
  const field = choiceField(upstream);
  return {
    ...BODIES[upstream.dialect](messages, channel),
    ...(field && choice && { [field]: choice }),
  };
}
