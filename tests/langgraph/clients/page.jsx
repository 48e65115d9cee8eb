// A chat as applications write it. The query gives `api`, `thread`, and `hook`: resume, plain or v2.
import { useStream } from "@langchain/langgraph-sdk/react";
import { useStream as useStreamV2 } from "@langchain/react";
import { useState } from "react";
import { createRoot } from "react-dom/client";

const query = new URLSearchParams(location.search);
const hook = query.get("hook");
const useChosenStream = hook === "v2" ? useStreamV2 : useStream;

function Chat() {
  const [threadId, setThreadId] = useState(query.get("thread"));
  const stream = useChosenStream({
    apiUrl: query.get("api"),
    assistantId: query.get("graph") ?? "chat",
    reconnectOnMount: hook === "resume",
    threadId,
    onThreadId(id) {
      query.set("thread", id);
      history.replaceState(null, "", `?${query}`);
      setThreadId(id);
    },
  });
  const send = (form) => stream.submit({ messages: [{ type: "human", content: form.get("text") }] });
  return (
    <form onSubmit={(event) => (event.preventDefault(), send(new FormData(event.target)))}>
      {stream.messages.map((message, index) => (
        <p key={index} className={message.type}>
          {typeof message.content === "string" ? message.content : message.text}
        </p>
      ))}
      <input name="text" />
      <button type="button" onClick={() => stream.stop()}>Stop</button>
      <output id="thread">{threadId}</output>
      <output id="status">{stream.isLoading ? "loading" : "idle"}</output>
      <output id="error">{stream.error?.message}</output>
    </form>
  );
}

createRoot(document.getElementById("root")).render(<Chat />);
