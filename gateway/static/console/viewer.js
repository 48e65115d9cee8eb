// A dialog for a run that belongs to no conversation, such as one started with curl.

import { createTask } from "../client.js";
import { gatewayUrl } from "./api.js";
import { $, element, perFrame, stickToEnd } from "./dom.js";
import { showProblem } from "./notices.js";
import { createRunView } from "./run-view.js";

const dialog = $("#viewer");
const content = $(".scroll", dialog).appendChild(element("div"));
const end = stickToEnd(content);
$("[name=close]", dialog).onclick = () => dialog.close();

export function viewRun(runId) {
  const task = createTask({ url: gatewayUrl });
  const view = createRunView();
  const stop = $("[name=stop]", dialog);

  function draw() {
    const state = task.getSnapshot();
    stop.hidden = Boolean(state.endStatus);
    view.draw(state);
    if (state.status !== "errored" || state.endStatus) return;
    dialog.close();
    showProblem(state.error);
  }

  const unsubscribe = task.subscribe(perFrame(draw));
  task.attach(runId);
  stop.onclick = task.cancel;
  dialog.onclose = () => {
    unsubscribe();
    task.close();
  };
  content.replaceChildren(view.node);
  dialog.showModal();
  end.jump();
}
