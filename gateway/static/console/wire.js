// The raw frames, and the switch that cuts the connection that carries them.

import { $, clip, element, perFrame, setText, stickToEnd } from "./dom.js";

const NEWEST_ROWS = 200;
const FRAME_AT_MOST = 400;
const OUTAGE_MS = 3000;

function createFrameRow({ type }, { id, data }) {
  const shown = clip(data, FRAME_AT_MOST);
  const [, before, name, after] = shown.match(/^(.*?"type":)("\w+")(.*)$/s) ?? ["", "", "", shown];
  const row = element(
    "li",
    {},
    "id:",
    element("span", { className: "id", title: id }, element("bdi", {}, id)),
    "data:",
    element("span", { className: "data" }, element("i", {}, before), element("b", {}, name), after),
  );
  row.dataset.type = type;
  return row;
}

/** Returns the `fetch` and `onEvent` options that put a client's stream on show. */
export function createWire() {
  const list = $("#wire ol");
  const end = stickToEnd(list);
  let pending = [];
  let frames = 0;
  let line = new AbortController();

  const draw = perFrame(() => {
    list.append(...pending.slice(-NEWEST_ROWS).map((createRow) => createRow()));
    pending = [];
    while (list.childElementCount > NEWEST_ROWS) list.firstElementChild.remove();
    setText($("#wire .count"), `${frames.toLocaleString("en")} frames`);
    end.follow();
  });

  function add(createRow) {
    // A tab in the background is never drawn.
    if (pending.push(createRow) > 2 * NEWEST_ROWS) pending = pending.slice(-NEWEST_ROWS);
    draw();
  }

  const note = (text) => add(() => element("li", { className: "note" }, text));

  $("#cut").onclick = () => {
    if (line.signal.aborted) return;
    line.abort();
    note("connection cut");
    setTimeout(() => (line = new AbortController()), OUTAGE_MS);
  };

  return {
    onEvent(event, frame) {
      frames += 1;
      add(() => createFrameRow(event, frame));
    },
    async fetch(url, init) {
      if (init.method === "POST") return fetch(url, init);
      const response = await fetch(url, {
        ...init,
        signal: AbortSignal.any([init.signal, line.signal]),
      });
      const cursor = init.headers.get("Last-Event-ID");
      note(
        `GET ${new URL(url).pathname} ${response.status}${cursor ? `\nLast-Event-ID: ${cursor}` : ""}`,
      );
      return response;
    },
  };
}
