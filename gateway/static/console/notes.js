// What this browser remembers. A run's log holds the answer but not the question, so questions
// are kept here. Where storage is blocked or damaged, they last as long as the page.

const KEY = "runwire.console";
const NEWEST_NOTES = 200;
let known = { channel: null, runs: {} };

function load() {
  try {
    const { channel, runs } = JSON.parse(localStorage.getItem(KEY));
    known = { channel, runs: { ...known.runs, ...runs } };
  } catch {
    // There is nothing to recall.
  }
}

function save(changes) {
  known = { ...known, ...changes };
  try {
    localStorage.setItem(KEY, JSON.stringify(known));
  } catch {
    // `known` still has it.
  }
}

load();
addEventListener("storage", load);

const text = (value) => (typeof value === "string" ? value : undefined);

export const lastChannel = () => text(known.channel);
export const rememberChannel = (channel) => save({ channel });
export const promptOf = (runId) => text(known.runs[runId]?.prompt);
export const panelOf = (runId) => text(known.runs[runId]?.panel);

export function rememberRun(runId, panel, prompt) {
  const runs = [...Object.entries(known.runs), [runId, { panel, prompt }]];
  save({ runs: Object.fromEntries(runs.slice(-NEWEST_NOTES)) });
}
