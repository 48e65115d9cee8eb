/** One dispatched server-sent event. `id` and `retry` are the latest that the stream has set. */
export interface SseFrame {
  event: string;
  data: string;
  id: string;
  retry: number | null;
}

/** The frames of any `text/event-stream` response. Leaving the loop closes the response. */
export function iterateSse(response: Response): AsyncGenerator<SseFrame, void, undefined>;

/** How a run ended. An `interrupted` run waits for a person. */
export type EndStatus = "completed" | "failed" | "cancelled" | "interrupted";

/** Set in a run with several sources. */
interface Sourced {
  source?: string;
}

export interface Progress extends Sourced {
  node: string;
  completed: number;
  total: number;
}

export interface Usage {
  input_tokens: number;
  output_tokens: number;
}

export type RunEvent = Sourced &
  (
    | { type: "meta"; run_id: string; thread_id: string; started_at: string }
    | { type: "text" | "thinking" | "reference" | "recommend"; content: string }
    | { type: "tool_start"; toolCallId: string; toolName: string }
    | { type: "tool_args"; toolCallId: string; content: string }
    | { type: "tool_end"; toolCallId: string; toolName: string; result?: unknown }
    | ({ type: "progress" } & Progress)
    | { type: "result"; result: unknown; cached?: boolean }
    | ({ type: "usage" } & Usage)
    | { type: "custom"; name: string; data: unknown }
    | { type: "source_end"; status: EndStatus }
    | { type: "error"; code: string; content: string; detail?: unknown }
    | { type: "complete"; status: EndStatus; reason?: string }
  );

/** A `gap` names a run that is gone, or none if the gateway no longer knows which. */
export type ChannelEvent = (RunEvent & { run_id: string }) | { type: "gap"; run_id: string | null };

export interface ToolStep {
  type: "tool";
  toolCallId: string;
  toolName: string;
  args: string;
  status: "running" | "completed";
  result?: unknown;
}

export type TimelineStep = Sourced &
  (
    | { type: "thinking"; content: string }
    | ToolStep
    | { type: "error"; code: string; content: string }
  );

/** An `error` event, with its `detail`, or a request that failed, with its HTTP `status`. */
export interface Failure {
  code: string;
  message: string;
  detail?: unknown;
  status?: number | null;
}

/** A run so far. A field that an event leaves alone keeps its identity. */
export interface RunState<Result = unknown> {
  readonly runId: string | null;
  readonly threadId: string | null;
  readonly startedAtMs: number | null;
  readonly text: string;
  readonly thinking: string;
  /** Thinking, tool calls and errors, in order. */
  readonly timeline: readonly TimelineStep[];
  readonly reference: string | null;
  readonly recommend: string | null;
  /** The latest progress of any node. */
  readonly progress: Progress | null;
  /** The latest progress of each node, in order of first appearance. */
  readonly nodes: readonly Progress[];
  readonly result: Result | null;
  /** Whether the result came from the upstream's cache. */
  readonly cached: boolean;
  readonly usage: Usage | null;
  /** The latest error. A run can go on after one, and complete. */
  readonly error: Failure | null;
  /** Null until the end is known; `gone` if the gateway no longer holds the run. */
  readonly endStatus: EndStatus | "gone" | null;
  readonly endReason: string | null;
}

export const initialState: RunState;

/** The state after `event`. Changes neither argument; an unknown event gives `state` itself. */
export function applyEvent(state: RunState | null | undefined, event: RunEvent): RunState;

export interface ConnectionOptions<Event> {
  /** Where the gateway is mounted. Default: the page's own origin. */
  url?: string | URL;
  /** Sent with every request. A function is asked again each time, so a token can be renewed. */
  headers?: HeadersInit | (() => HeadersInit | Promise<HeadersInit>);
  /** `include` sends cookies to a gateway on another origin. */
  credentials?: RequestCredentials;
  /** Used in place of the global `fetch`. It must pass `init.signal` on. */
  fetch?: (url: string, init: RequestInit & { headers: Headers }) => Promise<Response>;
  /** Called once for each event, after the snapshot has taken it in. */
  onEvent?: (event: Event, frame: SseFrame) => void;
  /** A connection that sends nothing for this long is replaced. Default: 15000. */
  silenceMs?: number;
  /** The first wait before another try; it doubles with each failure. Default: 500. */
  retryMs?: number;
  /** The most that the wait grows to. Default: 15000. */
  maxRetryMs?: number;
  /** How often a submit or a cancel is tried. Reading never gives up. Default: 8. */
  attempts?: number;
}

export interface Source {
  upstream: string;
  input: unknown;
}

/** The body of `POST /v1/runs`. */
export type RunRequest = (
  Source | { sources: (Source & { name?: string; optional?: boolean })[] }
) & {
  key?: string;
  channel?: string;
};

export type TaskStatus =
  "idle" | "submitting" | "streaming" | "reattaching" | "completed" | "errored";

export interface TaskSnapshot<Result = unknown> extends RunState<Result> {
  readonly status: TaskStatus;
  /** Whether the run was found in storage or given to `attach`, and not submitted here. */
  readonly isReattached: boolean;
}

export interface TaskOptions extends ConnectionOptions<RunEvent> {
  /** The name of the task's entry in `storage`. Without it, nothing is remembered. */
  key?: string;
  /** Default: `sessionStorage`, where there is one. */
  storage?: Pick<Storage, "getItem" | "setItem" | "removeItem"> | null;
}

/** Its functions are bound, so they can be passed around. */
export interface Task<Result = unknown> {
  /**
   * Starts a run, and resolves with the snapshot once reading stops. While a run is under way it
   * starts nothing, unless `force` is set, which cancels that run first.
   */
  submit: (request: RunRequest, options?: { force?: boolean }) => Promise<TaskSnapshot<Result>>;
  /** Gives `idle` at once, and resolves when the gateway has been told, or could not be. */
  cancel: () => Promise<void>;
  /** Follows a run that was started elsewhere. */
  attach: (runId: string) => void;
  /** Stops reading and leaves the run alone. The next `subscribe` carries on. */
  close: () => void;
  subscribe: (listener: (snapshot: TaskSnapshot<Result>) => void) => () => void;
  getSnapshot: () => TaskSnapshot<Result>;
}

/** A task re-attaches by itself to the run that `storage` holds under `key`. */
export function createTask<Result = unknown>(options?: TaskOptions): Task<Result>;

export interface ChannelSnapshot {
  readonly status: "connecting" | "open" | "reconnecting" | "errored";
  /** Oldest first. */
  readonly runs: readonly RunState[];
  /** The `run_id` of each `gap` so far. */
  readonly gaps: readonly (string | null)[];
  readonly error: Failure | null;
}

export interface Channel {
  /** Starts a run in the channel; its events come with the others. Rejects with a `GatewayError`. */
  submit: (
    request: RunRequest,
    options?: { force?: boolean },
  ) => Promise<{ run_id: string; thread_id: string }>;
  /** Cancels one run, or all of the channel's live runs. Rejects with a `GatewayError`. */
  cancel: (runId?: string) => Promise<void>;
  /** The connection is open for as long as there is a subscriber. */
  subscribe: (listener: (snapshot: ChannelSnapshot) => void) => () => void;
  getSnapshot: () => ChannelSnapshot;
}

export function followChannel(
  options: ConnectionOptions<ChannelEvent> & { channel: string },
): Channel;

export class GatewayError extends Error {
  constructor(code: string, message: string, status?: number | null);
  code: string;
  status: number | null;
}

export {};
