// What the top of the page says: the connection, a re-attach, a gap, a problem.

import { $, duration, setText, showText } from "./dom.js";

const CONNECTION = { open: "connected", errored: "disconnected" };
const LOST = "Part of this conversation is gone: the gateway no longer holds it.";
const FORGOTTEN = "The gateway lost track of this conversation while this page was away.";

export const showProblem = (error) => showText($("#problem"), error?.message);

/** `attached` holds the ids of the runs that were under way before the page was. */
export function createNotices(attached) {
  const rejoined = new Set(attached);
  return function draw({ status, runs, gaps, error }) {
    $("#connection").dataset.status = status;
    setText($("#connection"), CONNECTION[status] ?? status);
    if (error) showProblem(error);

    const live = runs.filter((run) => !run.endStatus);
    if (status === "reconnecting") for (const { runId } of live) rejoined.add(runId);
    const oldest = status === "open" && live.find(({ runId }) => rejoined.has(runId));
    $("#banner").hidden = !oldest;
    if (oldest) setText($("#banner time"), duration(Date.now() - oldest.startedAtMs));

    // A gap without a run says only that the gateway cannot tell whether anything was missed.
    showText($("#gap"), gaps.some(Boolean) ? LOST : gaps.length ? FORGOTTEN : "");
  };
}
