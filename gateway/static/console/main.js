// Wires the panels to one channel. Its name is in the address, so a second device can follow.

import { followChannel } from "../client.js";
import { gatewayUrl, getJson } from "./api.js";
import { createChat } from "./chat.js";
import { newChannel } from "./dialects.js";
import { $, perFrame } from "./dom.js";
import { lastChannel, panelOf, rememberChannel } from "./notes.js";
import { createNotices } from "./notices.js";
import { createRunList } from "./runs.js";
import { createTaskPanel } from "./task.js";
import { viewRun } from "./viewer.js";
import { createWire } from "./wire.js";

const addressOf = (channel) => `#${new URLSearchParams({ channel })}`;
const channelName =
  new URLSearchParams(location.hash.slice(1)).get("channel") || lastChannel() || newChannel();

function showPanel(name) {
  document.body.dataset.panel = name;
  for (const tab of $("nav").children) tab.ariaPressed = String(tab.value === name);
}

function setUpNavigation() {
  rememberChannel(channelName);
  history.replaceState(null, "", addressOf(channelName));
  addEventListener("hashchange", () => location.reload());
  $("#new").onclick = () => (location.hash = addressOf(newChannel()));
  for (const tab of $("nav").children) tab.onclick = () => showPanel(tab.value);
}

/** A host gets six HTTP/1.1 connections, so a hidden tab with nothing under way frees its own. */
function followWhileNeeded(channel, onChange) {
  let leave = null;
  function review() {
    onChange();
    if (!document.hidden || channel.getSnapshot().runs.some((run) => !run.endStatus)) {
      leave ??= channel.subscribe(review);
    } else {
      leave?.();
      leave = null;
    }
  }
  document.addEventListener("visibilitychange", review);
  review();
}

async function start() {
  // This goes first and alone: its answer may bring the cookie that says who the caller is.
  const { upstreams } = await getJson("v1/upstreams");
  const underWay = await getJson("v1/runs", { channel: channelName, status: "running" });

  const redraw = perFrame(draw);
  const wire = createWire();
  const list = createRunList({ channelName, open, onChange: redraw });
  const channel = followChannel({
    channel: channelName,
    url: gatewayUrl,
    fetch: wire.fetch,
    onEvent,
    maxRetryMs: 2000,
  });
  const shared = { channel, channelName, upstreams, onStart: list.refresh };
  const panels = { chat: createChat(shared), task: createTaskPanel(shared) };
  const drawNotices = createNotices(underWay.runs.map((run) => run.run_id));
  const taskUpstreams = upstreams
    .filter(({ dialect }) => dialect === "task")
    .map(({ name }) => name);

  function onEvent(event, frame) {
    wire.onEvent(event, frame);
    if (["meta", "complete", "gap"].includes(event.type)) list.refresh();
  }

  /** A run that was started elsewhere is placed by its upstream, or by what it has sent. */
  function place({ runId, text, progress, result }) {
    const toTask = list.upstreamsOf(runId)?.every((name) => taskUpstreams.includes(name));
    const likeTask = !text && (result !== null || progress !== null);
    return panelOf(runId) ?? (toTask || likeTask ? "task" : "chat");
  }

  function draw() {
    const snapshot = channel.getSnapshot();
    drawNotices(snapshot);
    for (const [name, panel] of Object.entries(panels))
      panel.draw(snapshot.runs.filter((run) => place(run) === name));
  }

  function open({ run_id, channel: itsChannel }) {
    const shown = channel.getSnapshot().runs.find(({ runId }) => runId === run_id);
    if (shown) {
      showPanel(place(shown));
      panels[place(shown)].nodeOf(run_id)?.scrollIntoView();
    } else if (itsChannel && itsChannel !== channelName) location.hash = addressOf(itsChannel);
    else viewRun(run_id);
  }

  followWhileNeeded(channel, redraw);
  setInterval(redraw, 1000); // the banner's clock
}

setUpNavigation();
start().catch((error) => {
  createNotices([])({ status: "errored", runs: [], gaps: [], error });
});
