// The chat of docs/routes/ai-sdk.md, with the least page around it.
import { lastAssistantMessageIsCompleteWithToolCalls } from "ai";
import { useEffect } from "react";
import { createRoot } from "react-dom/client";
import { useRunwireChat } from "documented";

const id = location.hash.slice(1);

function Page() {
  const chat = useRunwireChat(id, {
    messages: JSON.parse(sessionStorage.getItem(id) ?? "[]"),
    sendAutomaticallyWhen: (chat) =>
      !sessionStorage.manual && lastAssistantMessageIsCompleteWithToolCalls(chat),
    onFinish: () => (window.finished = true),
    onToolCall({ toolCall: { toolName, toolCallId } }) {
      sessionStorage.ran = Number(sessionStorage.ran ?? 0) + 1;
      chat.addToolOutput({ tool: toolName, toolCallId, output: "Sunny" });
    },
  });
  useEffect(() => sessionStorage.setItem(id, JSON.stringify(chat.messages)), [chat.messages]);
  const parts = chat.messages.flatMap(({ role, parts }) => (role === "user" ? [] : parts));
  const words = (type) => parts.map((part) => (part.type === type ? part.text : "")).join("");
  const files = [{ type: "file", mediaType: "application/pdf", url: "data:application/pdf,a" }];
  const edit = () => chat.sendMessage({ text: "hi", files, messageId: chat.messages[0].id });
  return (
    <>
      <button onClick={() => chat.sendMessage({ text: "hi" })}>Send</button>
      <button onClick={edit}>Edit</button>
      <button onClick={chat.stop}>Stop</button>
      <p id="status">{chat.status}</p>
      <p id="error">{chat.error?.message}</p>
      <p id="thinking">{words("reasoning")}</p>
      <p id="text">{words("text")}</p>
      <p id="outputs">{parts.map((part) => part.output).join("")}</p>
    </>
  );
}

createRoot(document.body.appendChild(document.createElement("main"))).render(<Page />);
