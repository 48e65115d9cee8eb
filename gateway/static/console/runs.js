// The list of the caller's runs, in this conversation and any other.

import { getJson } from "./api.js";
import { $, clip, element, setChildren, setText } from "./dom.js";
import { promptOf } from "./notes.js";

const PAGE = 30;
const REFRESH_MS = 5000;
const clock = new Intl.DateTimeFormat([], { timeStyle: "short" });

function createRow(run, open) {
  const started = new Date(run.started_at);
  const button = element(
    "button",
    { type: "button", onclick: () => open(run) },
    element("span", { className: "title" }),
    element("span", { className: "status" }),
    element("time", { title: started.toLocaleString() }, clock.format(started)),
  );
  return element("li", {}, button);
}

async function fetchPages(count) {
  const runs = [];
  let next = null;
  do {
    const page = await getJson("v1/runs", { limit: PAGE, ...(next && { before: next }) });
    runs.push(...page.runs);
    next = page.next;
  } while (next && --count);
  return { runs, more: Boolean(next) };
}

export function createRunList({ channelName, open, onChange }) {
  let rows = new Map();
  let pages = 1;
  let loading = false;
  let stale = false;

  function draw({ runs, more }) {
    rows = new Map(
      runs.map((run) => [
        run.run_id,
        { run, node: rows.get(run.run_id)?.node ?? createRow(run, open) },
      ]),
    );
    for (const { run, node } of rows.values()) {
      $("button", node).ariaCurrent = String(run.channel === channelName);
      setText($(".title", node), clip(promptOf(run.run_id) ?? run.upstreams.join(", "), 100));
      setText($(".status", node), run.status);
      $(".status", node).dataset.status = run.status;
    }
    setChildren(
      $("#runs ol"),
      [...rows.values()].map(({ node }) => node),
    );
    $("#runs .more").hidden = !more;
    onChange();
  }

  /** Calls that come while a request is out are served together by one more. */
  async function refresh() {
    stale = true;
    if (loading) return;
    loading = true;
    while (stale) {
      stale = false;
      // The connection's own status tells of an outage; the list keeps what it has.
      await fetchPages(pages).then(draw, () => {});
    }
    loading = false;
  }

  $("#runs .more").onclick = () => {
    pages += 1;
    refresh();
  };
  setInterval(() => document.hidden || refresh(), REFRESH_MS);
  refresh();
  return { refresh, upstreamsOf: (runId) => rows.get(runId)?.run.upstreams };
}
