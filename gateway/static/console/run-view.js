// One run, drawn from the state that applyEvent builds.

import { $, clip, element, pretty, setChildren, setText, showText } from "./dom.js";
import { createTimeline } from "./timeline.js";
import { createTypewriter } from "./typewriter.js";

const ITEMS_AT_MOST = 100;
const RESULT_AT_MOST = 100000;

/** Backends send references and recommendations as a JSON list, or as one on each line. */
function parseItems(content) {
  let items;
  try {
    items = [JSON.parse(content)].flat();
  } catch {
    items = content.split("\n").filter((line) => line.trim());
  }
  return items.slice(0, ITEMS_AT_MOST).map((item) => ({
    label: clip(pretty(item?.title ?? item?.name ?? item?.text ?? item?.url ?? item), 400),
    url: String(item?.url ?? item),
  }));
}

function createReference({ label, url }) {
  if (!/^https?:\/\/\S+$/i.test(url)) return element("li", {}, label);
  return element("li", {}, element("a", { href: url, target: "_blank", rel: "noreferrer" }, label));
}

function drawProgress(root, nodes) {
  // Where the count is of nodes, each bar shows its own node's share of the whole.
  const countsNodes = nodes.every(({ completed }, at) => completed === at + 1);
  const rows = nodes.slice(-ITEMS_AT_MOST).map(({ source, node, completed, total }, at) => {
    const parts = [element("span"), element("progress"), element("span", { className: "count" })];
    const row = root.children[at] ?? element("li", {}, ...parts);
    const [label, bar, count] = row.children;
    const name = clip(source ? `${source}: ${node}` : node, 200);
    setText(label, name);
    setText(count, total ? `${completed}/${total}` : completed);
    bar.value = total > 0 ? completed / total : 0;
    bar.style.setProperty("--earlier", `${countsNodes ? 100 - 100 / completed : 0}%`);
    bar.ariaLabel = label.title = name;
    return row;
  });
  setChildren(root, rows);
}

function facts({ endReason, usage }) {
  const tokens = usage && `${usage.input_tokens} tokens in, ${usage.output_tokens} out`;
  return [endReason, tokens].filter(Boolean).join(" · ");
}

/** `ask`, if given, is called with a recommended question when the reader picks it. */
export function createRunView(ask) {
  const node = document.importNode($("#run-template").content, true).firstElementChild;
  const showAnswer = createTypewriter($(".text", node));
  const createChip = ({ label }) =>
    element(
      "button",
      { type: "button", className: "chip", disabled: !ask, onclick: () => ask(label) },
      label,
    );
  const list = (selector, create) => (content) =>
    $(selector, node).replaceChildren(...parseItems(content ?? "").map(create));
  const parts = Object.entries({
    timeline: createTimeline($(".timeline", node)),
    nodes: (nodes) => drawProgress($(".progress", node), nodes),
    reference: list(".references", createReference),
    recommend: list(".recommendations", createChip),
    result: (result) =>
      showText($(".result", node), result === null ? "" : clip(pretty(result), RESULT_AT_MOST)),
  });
  let drawn = {};

  function draw(state, prompt) {
    showText($(".prompt", node), prompt);
    if (state === drawn) return;
    for (const [field, drawPart] of parts)
      if (state[field] !== drawn[field]) drawPart(state[field]);
    showAnswer(state.text, !state.endStatus && drawn.text !== undefined);
    const status = $(".status", node);
    node.dataset.status = status.dataset.status = state.endStatus ?? "running";
    setText(status, status.dataset.status);
    setText($(".facts", node), facts(state));
    setText($(".id", node), state.runId ?? "");
    $(".cached", node).hidden = !state.cached;
    node.ariaBusy = String(!state.endStatus);
    drawn = state;
  }

  return { node, draw };
}
