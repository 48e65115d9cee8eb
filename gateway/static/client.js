// Runwire's client, for browsers and Node. It is one file so that a page needs one import.
// client.d.ts describes every export. Its parts: frames, state, requests, tasks, channels.

// ---- Frames: bytes to server-sent events, by the WHATWG rules

/** Yields the frames of each chunk, even if none, and keeps `stream.id` and `stream.retry`. */
async function* readFrames(response, stream) {
  const reader = response.body.getReader();
  const decoder = new TextDecoder();
  let [id, event, data, partial, afterCr] = [stream.id, "", [], "", false];

  function take(line, frames) {
    if (line === "") {
      stream.id = id;
      if (data.length) frames.push({ event: event || "message", data: data.join("\n"), ...stream });
      [event, data] = ["", []];
      return;
    }
    const colon = line.includes(":") ? line.indexOf(":") : line.length;
    const field = line.slice(0, colon);
    const value = line.slice(colon + (line[colon + 1] === " " ? 2 : 1));
    if (field === "data") data.push(value);
    else if (field === "event") event = value;
    else if (field === "id" && !value.includes("\0")) id = value;
    else if (field === "retry" && /^\d+$/.test(value)) stream.retry = Number(value);
  }

  try {
    for (let chunk; !(chunk = await reader.read()).done;) {
      const text = decoder.decode(chunk.value, { stream: true });
      // Only new text is searched for line ends, so a line spread over many chunks is read once.
      const lines = text.slice(afterCr && text[0] === "\n" ? 1 : 0).split(/\r\n|\n|\r/);
      if (text) afterCr = text.endsWith("\r");
      lines[0] = partial + lines[0];
      partial = lines.pop();
      const frames = [];
      for (const line of lines) take(line, frames);
      yield frames;
    }
  } finally {
    reader.cancel().catch(() => {}); // a broken stream has already thrown from read()
  }
}

export async function* iterateSse(response) {
  if (!response.body) return;
  for await (const frames of readFrames(response, { id: "", retry: null })) yield* frames;
}

// ---- State: events to what a page shows

export const initialState = Object.freeze({
  runId: null,
  threadId: null,
  startedAtMs: null,
  text: "",
  thinking: "",
  timeline: [],
  reference: null,
  recommend: null,
  progress: null,
  nodes: [],
  result: null,
  cached: false,
  usage: null,
  error: null,
  endStatus: null,
  endReason: null,
});

const origin = ({ source }) => (source == null ? {} : { source });
const progressOf = (e) => ({ node: e.node, completed: e.completed, total: e.total, ...origin(e) });
const keyOf = ({ source, toolCallId, node }) => JSON.stringify([source, toolCallId, node]);

function changesOf(state, e) {
  switch (e.type) {
    case "meta":
      return { runId: e.run_id, threadId: e.thread_id, startedAtMs: Date.parse(e.started_at) };
    case "text":
    case "thinking":
      return { [e.type]: state[e.type] + e.content };
    case "reference":
    case "recommend":
      return { [e.type]: e.content };
    case "progress":
      return { progress: progressOf(e) };
    case "result":
      return { result: e.result, cached: e.cached === true };
    case "usage":
      return { usage: { input_tokens: e.input_tokens, output_tokens: e.output_tokens } };
    case "error":
      return { error: { code: e.code, message: e.content, detail: e.detail ?? null } };
    case "complete":
      return { endStatus: e.status, endReason: e.reason ?? null };
  }
}

function addToCall(steps, places, event) {
  const { type, toolCallId, toolName, content, result } = event;
  const key = keyOf(event);
  let tool = steps[places.get(key)];
  // Backends that send no ids, or count from zero each turn, start many calls under one id.
  if (!tool || (type === "tool_start" && tool.status === "completed")) {
    tool = { type: "tool", toolCallId, toolName: "", args: "", status: "running" };
    places.set(key, steps.length);
  }
  steps[places.get(key)] = {
    ...tool,
    ...origin(event),
    ...(type === "tool_args" && { args: tool.args + content }),
    ...(type === "tool_end" && { status: "completed" }),
    ...(toolName && { toolName }),
    ...(result != null && { result }),
  };
}

function extendTimeline(before, events) {
  const steps = [...before];
  const places = new Map();
  if (events.some(({ type }) => type.startsWith("tool"))) {
    steps.forEach((step, at) => step.type === "tool" && places.set(keyOf(step), at));
  }
  for (const event of events) {
    const { type, code, content } = event;
    const last = steps.at(-1);
    if (type === "error") steps.push({ type, code, content, ...origin(event) });
    else if (type !== "thinking") addToCall(steps, places, event);
    else if (last?.type === type && last.source === origin(event).source) {
      steps[steps.length - 1] = { ...last, content: last.content + content };
    } else steps.push({ type, content, ...origin(event) });
  }
  return steps;
}

function extendNodes(before, events) {
  const all = [...before, ...events.map(progressOf)];
  return [...new Map(all.map((progress) => [keyOf(progress), progress])).values()];
}

// Copying a list for each event would take quadratic time. So a state holds a chain of links,
// one for each event, and the list is built from the chain when somebody reads it.
const LINKS = Symbol("links");
const LISTS = {
  timeline: lazyList("timeline", extendTimeline),
  nodes: lazyList("nodes", extendNodes),
};
const STEP_TYPES = ["thinking", "tool_start", "tool_args", "tool_end", "error"];

function lazyList(name, extend) {
  function get() {
    const newest = this[LINKS][name];
    const events = [];
    let link = newest;
    for (; !link.items; link = link.before) events.push(link.event);
    if (events.length) {
      newest.items = extend(link.items, events.reverse());
      newest.before = null;
    }
    return newest.items;
  }
  return { enumerable: true, get };
}

const linksOf = (state) =>
  state[LINKS] ?? { timeline: { items: state.timeline }, nodes: { items: state.nodes } };

/** `{ ...state, ...changes }`, without building the lists. */
function derive(state, changes, links = linksOf(state)) {
  const next = {};
  for (const name in state) if (!(name in LISTS)) next[name] = state[name];
  Object.defineProperties(Object.assign(next, changes), LISTS);
  return Object.defineProperty(next, LINKS, { value: links });
}

export function applyEvent(state, event) {
  state ??= initialState;
  const changes = changesOf(state, event);
  const list = event.type === "progress" ? "nodes" : STEP_TYPES.includes(event.type) && "timeline";
  if (!list) return changes ? derive(state, changes) : state;
  const links = linksOf(state);
  return derive(state, changes, { ...links, [list]: { before: links[list], event } });
}

// ---- Requests: sending, retrying and resuming

export class GatewayError extends Error {
  constructor(code, message, status = null) {
    super(message);
    Object.assign(this, { name: "GatewayError", code, status });
  }
}

const PASSING_STATUSES = [408, 500, 502, 503, 504];
const SLOWEST_UPLOAD = 50; // bytes in a millisecond
const LOOKS_FOR_A_RUN = 4;
const FIRST_ANSWER_MS = 2000;
const runPath = (runId) => `/v1/runs/${encodeURIComponent(runId)}`;
const cancelRequest = (path) => ({ path: `${path}/cancel`, method: "POST" });
const describe = ({ code, message, status }) => ({ code, message, status });

// crypto.randomUUID would be shorter, but pages on plain http do not have it.
const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

function startRequest(fields, force) {
  const body = JSON.stringify({ ...fields, ...(force && { force }) });
  return { path: "/v1/runs", method: "POST", body, key: randomKey() };
}

function locate(base = "", path) {
  try {
    return new URL(String(base).replace(/\/+$/, "") + path, globalThis.location?.href).href;
  } catch {
    throw new GatewayError("bad_url", `\`url\` must be the gateway's address, not "${base}".`);
  }
}

const firstAnswers = new Map(); // by the gateway's URL

/** A page's first request goes alone: side by side, each would get its own anonymous cookie. */
async function inTurn(url, request) {
  if (firstAnswers.has(url)) return firstAnswers.get(url).then(request);
  let resolve;
  firstAnswers.set(url, new Promise((answered) => (resolve = answered)));
  const timer = setTimeout(resolve, FIRST_ANSWER_MS);
  return request().finally(() => (clearTimeout(timer), resolve()));
}

async function send(options, { path, method = "GET", body, key, cursor }, signal) {
  const { url, headers: given, credentials, fetch = globalThis.fetch } = options;
  const headers = new Headers(typeof given === "function" ? await given() : given);
  if (body) headers.set("Content-Type", "application/json");
  if (key) headers.set("Idempotency-Key", key);
  if (cursor) headers.set("Last-Event-ID", cursor);
  const keepalive = method === "POST" && !body; // a cancel must outlive the page
  const init = { method, body, headers, signal, credentials, keepalive, cache: "no-store" };
  const address = locate(url, path);
  const response = await inTurn(locate(url, "/"), async () => fetch(address, init));
  if (response.ok) return response;
  const { status } = response;
  const answer = await response.json().catch(() => null);
  const message = answer?.message ?? `The gateway answered ${status} to ${path}.`;
  throw Object.assign(new GatewayError(answer?.error ?? "http_error", message, status), {
    passing: PASSING_STATUSES.includes(status) || (status === 429 && !body),
    waitMs: 1000 * response.headers.get("Retry-After"),
  });
}

/** Calls `wake` when the network or the page comes back, until `signal` aborts. */
function onReturn(wake, signal) {
  const { document } = globalThis;
  globalThis.addEventListener?.("online", wake, { signal });
  document?.addEventListener("visibilitychange", () => document.hidden || wake(), { signal });
}

async function sleep(ms, signal) {
  const over = new AbortController();
  let timer;
  await new Promise((wake) => {
    if (signal?.aborted) wake();
    timer = setTimeout(wake, ms);
    signal?.addEventListener("abort", wake, { signal: over.signal });
    onReturn(wake, over.signal);
  });
  clearTimeout(timer);
  over.abort();
}

/** One request, read by `job.read`, which calls its second argument at each sign of life. */
async function attempt(options, job) {
  const { silenceMs = 15000 } = options;
  const request = job.request();
  const control = new AbortController();
  const cut = () => control.abort(new Error("the connection fell silent"));
  let timer = setTimeout(cut, silenceMs + (request.body?.length ?? 0) / SLOWEST_UPLOAD);
  job.signal?.addEventListener("abort", cut, { signal: control.signal });
  try {
    const response = await send(options, request, control.signal);
    onReturn(cut, control.signal); // a socket that slept may be dead without knowing it
    return await job.read(response, () => {
      clearTimeout(timer);
      timer = setTimeout(cut, silenceMs);
    });
  } finally {
    clearTimeout(timer);
    control.abort();
  }
}

/** Tries a GET until `job.signal` aborts, and a POST `options.attempts` times. */
async function persist(options, job) {
  const { retryMs = 500, maxRetryMs = 15000, attempts = 8 } = options;
  for (job.failures = 0; !job.signal?.aborted; job.failures++) {
    try {
      return await attempt(options, job);
    } catch (error) {
      if (job.signal?.aborted) return;
      const spent = job.request().method === "POST" && job.failures + 1 >= attempts;
      if (error instanceof GatewayError && (spent || !error.passing)) throw error;
      if (spent) throw new GatewayError("unreachable", `No answer from the gateway: ${error}`);
      job.onDrop?.();
      const asked = Math.min(maxRetryMs, error?.waitMs || job.stream?.retry || 0);
      const backoff = Math.min(maxRetryMs, retryMs * 2 ** job.failures);
      await sleep(asked + backoff * (0.5 + Math.random() / 2), job.signal);
    }
  }
}

const call = (options, request) =>
  persist(options, { request: () => request, read: (response) => response.json() });

/** The id of the run that `query` finds. Its start may still be on the way, so it gets time. */
function findRun(options, query, signal) {
  let looks = 0;
  async function read(response) {
    const [run] = (await response.json()).runs;
    if (run) return run.run_id;
    const error = new GatewayError("gone", "The submit started no run.", 410);
    throw Object.assign(error, { passing: ++looks < LOOKS_FOR_A_RUN });
  }
  return persist(options, { signal, request: () => ({ path: `/v1/runs?${query}` }), read });
}

function parseEvent({ data }) {
  try {
    const event = JSON.parse(data);
    if (typeof event.type === "string") return event;
  } catch {
    // Reported below, like JSON that is no event.
  }
  throw new GatewayError("bad_event", `This is not a Runwire event: ${data.slice(0, 80)}`);
}

/** Gives `job.take` the events of each chunk, across connections, until it returns true. */
function follow(options, job) {
  job.read = async (response, alive) => {
    if (!response.headers.get("Content-Type")?.startsWith("text/event-stream")) {
      const error = new GatewayError("not_a_stream", "The answer is no event stream; check `url`.");
      throw Object.assign(error, { passing: job.stream.id !== "" }); // as from a Wi-Fi login page
    }
    job.onOpen();
    const opened = Date.now();
    const stream = { ...job.stream };
    for await (const chunk of readFrames(response, stream)) {
      if (job.signal.aborted) return;
      alive();
      Object.assign(job.stream, stream); // the cursor moves only with events that are taken
      if (chunk.length || Date.now() - opened > 1000) job.failures = 0;
      const frames = chunk.filter(({ data }) => data !== "[DONE]");
      const events = frames.map(parseEvent);
      const over = events.length > 0 && job.take(events);
      events.forEach((event, at) => notify(options.onEvent, event, frames[at]));
      if (over) return;
    }
    throw new Error("the stream closed early");
  };
  return persist(options, job);
}

// ---- Tasks: one run at a time, remembered across a reload

/** A listener's exception must not pass for a broken connection. */
function notify(listener, ...values) {
  try {
    listener?.(...values);
  } catch (error) {
    console.error(error);
  }
}

function createStore(snapshot) {
  const listeners = new Set();
  function set(next) {
    snapshot = next;
    for (const listener of [...listeners]) notify(listener, snapshot);
  }
  return { listeners, set, get: () => snapshot };
}

/** A run is known by its `id`, and until it has one by the `query` that lists it. */
const isSameRun = (one, other) =>
  one.id ? one.id === other?.id : one.query && one.query === other?.query;

/** The caller's entry in storage. Storage that is absent, blocked or full remembers nothing. */
function createMemory({ key, storage }) {
  function use(action) {
    try {
      return key == null ? null : action(storage === undefined ? sessionStorage : storage);
    } catch {
      return null;
    }
  }
  const stored = () => use((held) => JSON.parse(held.getItem(key)));
  const erase = () => use((held) => held.removeItem(key));
  const write = (entry) => use((held) => (held.setItem(key, JSON.stringify(entry)), true));
  return {
    /** The run whose cancel the gateway has not yet confirmed. */
    owed: () => use((held) => held.getItem(`${key}:cancel`)),
    owe: (runId) => use((held) => held.setItem(`${key}:cancel`, runId)),
    settle: () => use((held) => held.removeItem(`${key}:cancel`)),
    /** Notes how to find the run of a submit that is still unanswered. Returns what to send. */
    expect(request) {
      const runKey = request?.key ?? randomKey();
      // The caller's own key may also name a finished run with other input.
      const only = request?.key ? { status: "running" } : {};
      const query = String(new URLSearchParams({ key: runKey, ...only, limit: 1 }));
      return { query, fields: write({ query }) ? { ...request, key: runKey } : request };
    },
    save: ({ runId, threadId, startedAtMs }) =>
      write({ run_id: runId, thread_id: threadId, started_at_ms: startedAtMs }),
    forget(run) {
      const { run_id: id, query } = stored() ?? {};
      if (isSameRun({ id, query }, run)) erase();
    },
    load() {
      const { run_id: id, thread_id: threadId, started_at_ms: startedAtMs, query } = stored() ?? {};
      const named = [id, threadId].every((name) => name && typeof name === "string");
      if (named && Number.isFinite(startedAtMs)) return { id, threadId, startedAtMs };
      if (/^key=[^&]/.test(query)) return { query };
      erase();
    },
  };
}

const IDLE = Object.freeze({ ...initialState, status: "idle", isReattached: false });
const STATUS_AT_END = { completed: "completed", interrupted: "completed", cancelled: "idle" };
const statusOf = ({ endStatus }) =>
  endStatus ? (STATUS_AT_END[endStatus] ?? "errored") : "streaming";
const isGone = ({ status }) => [403, 404, 410].includes(status);
const attachedRuns = new Set(); // those that some task is reading but did not start

class Task {
  #options;
  #memory;
  #store = createStore(IDLE);
  // The one that the snapshot shows: { id, query, asked, start, stream, control, done, listeners }
  #run = null;

  constructor(options) {
    this.#options = options;
    this.#memory = createMemory(options);
    const saved = this.#memory.load();
    if (saved) this.#attach(saved);
    const owed = this.#memory.owed();
    if (owed) this.#stop(owed).catch(() => {}); // the next load tries again
  }

  getSnapshot = this.#store.get;

  subscribe = (listener) => {
    this.#store.listeners.add(listener);
    // React makes tasks that it never uses, and drops others without a word. One that nobody
    // listens to gives up its connection to another of the same run.
    for (const twin of attachedRuns) {
      if (isSameRun(twin, this.#run) && !twin.listeners.size) twin.control.abort();
    }
    this.#resume();
    return () => void this.#store.listeners.delete(listener);
  };

  submit = (request, { force = false } = {}) => {
    const asked = JSON.stringify([request, force]);
    const repeated = this.#status === "submitting" && this.#run.asked === asked;
    if (this.#busy && (!force || repeated)) return this.#resume();
    this.cancel();
    const { query, fields } = this.#memory.expect(request);
    const target = { query, asked, start: startRequest(fields, force) };
    return this.#begin(target, { status: "submitting", startedAtMs: Date.now() });
  };

  cancel = async () => {
    if (!this.#busy) return;
    const run = this.#run;
    this.#memory.forget(run);
    if (run.id) run.control.abort();
    else this.#resume(); // the answer to the submit tells which run to cancel
    this.#run = null;
    this.#update({ status: "idle", endStatus: "cancelled" });
    try {
      await run.done;
      if (run.id) await this.#stop(run.id);
    } catch (error) {
      if (this.#run) return;
      this.#update({ status: "errored", endStatus: null, error: describe(error) });
    }
  };

  attach = (runId) => void this.#attach({ id: runId });

  close = () => this.#run?.control.abort();

  get #status() {
    return this.#store.get().status;
  }

  get #busy() {
    return ["submitting", "streaming", "reattaching"].includes(this.#status);
  }

  async #stop(runId) {
    this.#memory.owe(runId);
    await call(this.#options, cancelRequest(runPath(runId))).catch((error) => {
      if (!isGone(error)) throw error;
    });
    if (this.#memory.owed() === runId) this.#memory.settle();
  }

  #update(changes) {
    this.#store.set(derive(this.#store.get(), changes));
  }

  #attach({ id = null, query, ...known }) {
    this.#begin({ id, query }, { status: "reattaching", isReattached: true, runId: id, ...known });
  }

  #begin(target, changes) {
    this.close();
    const run = { ...target, stream: { id: "", retry: null }, listeners: this.#store.listeners };
    this.#run = run;
    this.#read(run);
    this.#store.set(derive(IDLE, changes));
    return run.done;
  }

  #resume() {
    if (this.#busy && this.#run.control.signal.aborted) this.#read(this.#run);
    return this.#run?.done;
  }

  #read(run) {
    const { signal } = (run.control = new AbortController());
    if (!run.start) attachedRuns.add(run);
    run.done = this.#follow(run, signal)
      .catch((error) => this.#fail(run, error))
      .then(() => {
        if (run.control.signal === signal) attachedRuns.delete(run);
        return this.#store.get();
      });
  }

  async #follow(run, signal) {
    const path = () => `${runPath(run.id)}/events?compact=true`;
    const move = (from, status) =>
      run === this.#run && this.#status === from && this.#update({ status });
    if (run.query && !run.start) run.id ??= await findRun(this.#options, run.query, signal);
    await follow(this.#options, {
      signal,
      stream: run.stream,
      request: () => (run.id ? { path: path(), cursor: run.stream.id } : run.start),
      take: (events) => this.#take(run, events),
      onOpen: () => run.stream.id && move("reattaching", "streaming"),
      onDrop: () => move("streaming", "reattaching"),
    });
  }

  #take(run, events) {
    run.id ??= events[0].run_id;
    if (run !== this.#run) return true; // cancelled while submitting: only its id was missing
    const before = this.#store.get();
    const after = events.reduce(applyEvent, before);
    const startedAtMs = (before.isReattached && before.startedAtMs) || after.startedAtMs;
    const state = derive(after, { status: statusOf(after), startedAtMs });
    if (state.endStatus) this.#memory.forget(run);
    else if (events[0].type === "meta") this.#memory.save(state);
    this.#store.set(state);
    return state.endStatus !== null;
  }

  #fail(run, error) {
    if (run !== this.#run) return;
    // Without a cursor, a 400 can only mean that the stored id is no id at all.
    const gone = isGone(error) || (error.status === 400 && !run.stream.id);
    const submitting = run.start && !run.id;
    if (gone || submitting) this.#memory.forget(run);
    if (gone && !submitting) this.#store.set({ ...IDLE, endStatus: "gone" });
    else this.#update({ status: "errored", error: describe(error) });
  }
}

export const createTask = (options = {}) => new Task(options);

// ---- Channels: every run of a conversation on one connection

export function followChannel({ channel, ...options }) {
  if (!channel) throw new TypeError("followChannel needs the `channel` to follow.");
  const path = `/v1/channels/${encodeURIComponent(channel)}`;
  const store = createStore({ status: "connecting", runs: [], gaps: [], error: null });
  const update = (changes) => store.set({ ...store.get(), ...changes });
  const runs = new Map();
  const stream = { id: "", retry: null };
  let control;

  function take(events) {
    const missed = [];
    for (const event of events) {
      const run = runs.get(event.run_id);
      if (event.type !== "gap") runs.set(event.run_id, applyEvent(run, event));
      else if (run && !run.endStatus) runs.set(event.run_id, derive(run, { endStatus: "gone" }));
      if (event.type === "gap") missed.push(event.run_id ?? null);
    }
    const { gaps } = store.get();
    update({ runs: [...runs.values()], gaps: missed.length ? [...gaps, ...missed] : gaps });
  }

  function connect() {
    control = new AbortController();
    follow(options, {
      signal: control.signal,
      stream,
      take,
      request: () => ({ path: `${path}/events`, cursor: stream.id }),
      onOpen: () => update({ status: "open", error: null }),
      onDrop: () => update({ status: "reconnecting" }),
    }).catch((error) => update({ status: "errored", error: describe(error) }));
  }

  return {
    getSnapshot: store.get,
    subscribe(listener) {
      if (!store.listeners.size) connect();
      store.listeners.add(listener);
      return () => {
        if (store.listeners.delete(listener) && !store.listeners.size) control.abort();
      };
    },
    submit: (request, { force = false } = {}) =>
      call(options, startRequest({ ...request, channel, stream: false }, force)),
    async cancel(runId) {
      await call(options, cancelRequest(runId ? runPath(runId) : path));
    },
  };
}
