// The task panel.

import { canWork } from "./dialects.js";
import { $ } from "./dom.js";
import { keepField } from "./notes.js";
import { showProblem } from "./notices.js";
import { createPanel } from "./panel.js";

function parseInput(text) {
  const input = JSON.parse(text);
  if (input?.constructor !== Object) throw new TypeError(`${text} is not an object`);
  return input;
}

export function createTaskPanel({ channel, upstreams, onStart }) {
  const panel = createPanel($("#task"), { channel, upstreams: upstreams.filter(canWork), onStart });
  const { input, force } = panel.form.elements;
  keepField(input);

  panel.form.onsubmit = (event) => {
    event.preventDefault();
    try {
      panel.start(
        { ...parseInput(input.value), ...(force.checked && { force: true }) },
        input.value,
      );
      $("#task .scroll").scrollTop = 0;
    } catch (error) {
      showProblem(new Error(`The task's input must be a JSON object: ${error.message}`));
    }
  };
  return panel;
}
