// The chat panel.

import { canChat, chatInput, choiceField } from "./dialects.js";
import { $, stickToEnd } from "./dom.js";
import { keepField, promptOf } from "./notes.js";
import { createPanel } from "./panel.js";

/** A model keeps no conversation, so each question brings the earlier turns along. */
function history(runs) {
  return runs
    .filter(({ runId, text }) => text && promptOf(runId))
    .flatMap(({ runId, text }) => [
      { role: "user", content: promptOf(runId) },
      { role: "assistant", content: text },
    ]);
}

export function createChat({ channel, channelName, upstreams, onStart }) {
  const root = $("#chat");
  const panel = createPanel(root, { channel, upstreams: upstreams.filter(canChat), onStart, ask });
  const { message, model, upstream } = panel.form.elements;
  const end = stickToEnd($(".list", root));

  function ask(question) {
    if (!panel.upstream()) return false;
    const messages = [...history(panel.runs()), { role: "user", content: question }];
    const extras = { channel: channelName, choice: model.value.trim() };
    end.jump();
    return panel.start(chatInput(panel.upstream(), messages, extras), question);
  }

  function offerChoice() {
    const field = choiceField(panel.upstream() ?? {});
    model.hidden = !field;
    model.placeholder = model.ariaLabel = field ?? "";
  }

  panel.form.onsubmit = async (event) => {
    event.preventDefault();
    const typed = message.value;
    const asked = typed.trim() && (await ask(typed.trim()));
    if (asked && message.value.startsWith(typed)) message.value = message.value.slice(typed.length);
  };
  $(".welcome button", root).onclick = ({ target }) => ask(target.textContent.trim());
  keepField(model);
  upstream.onchange = offerChoice;
  offerChoice();
  return panel;
}
