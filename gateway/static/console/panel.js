// What the chat and task panels share: a form that starts and stops runs, and the runs' views.

import { $, element, setChildren } from "./dom.js";
import { keepField, promptOf, rememberRun } from "./notes.js";
import { showProblem } from "./notices.js";
import { createRunView } from "./run-view.js";

export function createPanel(root, { channel, upstreams, onStart, ask }) {
  const form = $("form", root);
  const { upstream: select, send, stop } = form.elements;
  const field = $("textarea", form);
  const views = new Map();
  let runs = [];
  let starting = false;
  const live = () => runs.filter((run) => !run.endStatus);

  select.append(...upstreams.map(({ name }) => element("option", { value: name }, name)));
  keepField(select);
  select.hidden = field.disabled = !upstreams.length;
  if (field.disabled) {
    field.value = "";
    field.placeholder = `No ${root.id} upstream is configured`;
  }

  field.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
  stop.onclick = () =>
    Promise.all(live().map(({ runId }) => channel.cancel(runId))).catch(showProblem);

  function drawButtons() {
    const busy = live().length > 0;
    // A button that hides would take the keyboard's place in the page with it.
    if (document.activeElement === (busy ? send : stop)) field.focus();
    send.disabled = starting || field.disabled;
    send.hidden = busy;
    stop.hidden = !busy;
  }

  /** Starts a run unless one is under way, and tells whether it did. */
  async function start(input, prompt) {
    if (starting || live().length || field.disabled) return false;
    starting = true;
    showProblem(null);
    try {
      const { run_id } = await channel.submit({ upstream: select.value, input });
      rememberRun(run_id, root.id, prompt);
      return true;
    } catch (error) {
      showProblem(error);
      return false;
    } finally {
      starting = false;
      onStart();
    }
  }

  function drawRun(run) {
    if (!views.has(run.runId)) views.set(run.runId, createRunView(ask));
    const view = views.get(run.runId);
    view.draw(run, promptOf(run.runId));
    return view.node;
  }

  return {
    form,
    start,
    runs: () => runs,
    upstream: () => upstreams[select.selectedIndex],
    nodeOf: (runId) => views.get(runId)?.node,
    draw(current) {
      runs = current;
      setChildren($(".list", root), runs.map(drawRun));
      drawButtons();
    },
  };
}
