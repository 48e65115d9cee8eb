// What this browser remembers. A run's log holds the answer but not the question, so questions
// are kept here: in the tab, which the next user of the browser does not inherit. Only the
// channel's name is shared with other tabs. Where storage is blocked or damaged, all of it lasts
// as long as the page.

const KEY = "runwire.console";
const NEWEST_NOTES = 200;
let known = { channel: null, runs: {}, fields: {} };

try {
  known.channel = localStorage.getItem(KEY);
  const { runs, fields } = JSON.parse(sessionStorage.getItem(KEY));
  known = { ...known, runs: { ...runs }, fields: { ...fields } };
} catch {
  // There is nothing to recall.
}

function save(changes) {
  known = { ...known, ...changes };
  try {
    if (changes.channel) localStorage.setItem(KEY, changes.channel);
    else sessionStorage.setItem(KEY, JSON.stringify({ runs: known.runs, fields: known.fields }));
  } catch {
    // `known` still has it.
  }
}

const text = (value) => (typeof value === "string" ? value : undefined);

export const lastChannel = () => text(known.channel);
export const rememberChannel = (channel) => save({ channel });
export const promptOf = (runId) => text(known.runs[runId]?.prompt);
export const panelOf = (runId) => text(known.runs[runId]?.panel);

/** Has `field` keep its value across a reload, unless that is a choice it no longer offers. */
export function keepField(field) {
  const name = `${field.form.id}.${field.name}`;
  const kept = text(known.fields[name]);
  const offered = !field.options || [...field.options].some(({ value }) => value === kept);
  if (kept !== undefined && offered && !field.disabled) field.value = kept;
  field.addEventListener("input", () => save({ fields: { ...known.fields, [name]: field.value } }));
}

export function rememberRun(runId, panel, prompt) {
  const runs = [...Object.entries(known.runs), [runId, { panel, prompt }]];
  save({ runs: Object.fromEntries(runs.slice(-NEWEST_NOTES)) });
}
