// The steps of a run: thinking, tool calls and errors.

import { $, clip, element, pretty, setChildren, setText } from "./dom.js";

const NEWEST_STEPS = 100;
const BODY_AT_MOST = 20000;

function describe(step) {
  if (step.type === "thinking") return { title: "Thinking", body: step.content };
  if (step.type === "error") return { title: step.code, body: step.content };
  const result = step.result === undefined ? "" : `→ ${pretty(step.result)}`;
  return { title: step.toolName || "Tool", body: [step.args, result].filter(Boolean).join("\n") };
}

function createRow({ type }) {
  const summary = element("summary", {}, element("b"), element("span"));
  const body = element("div", { className: "body" });
  return element("li", {}, element("details", { open: type === "error" }, summary, body));
}

function drawRow(node, step) {
  const { title, body } = describe(step);
  node.dataset.type = step.type;
  node.dataset.status = step.type === "error" ? "failed" : (step.status ?? "");
  setText($("b", node), clip(step.source ? `${step.source}: ${title}` : title, 200));
  setText($("span", node), clip(body, 200));
  setText($(".body", node), clip(body, BODY_AT_MOST));
}

export function createTimeline(root) {
  let rows = new Map();
  return function draw(steps) {
    const first = Math.max(0, steps.length - NEWEST_STEPS);
    const before = rows;
    rows = new Map();
    steps.slice(first).forEach((step, offset) => {
      const row = before.get(first + offset);
      const node = row?.node ?? createRow(step);
      if (row?.step !== step) drawRow(node, step);
      rows.set(first + offset, { node, step });
    });
    const earlier = first ? [element("li", {}, `${first} earlier steps`)] : [];
    setChildren(root, [...earlier, ...[...rows.values()].map(({ node }) => node)]);
  };
}
