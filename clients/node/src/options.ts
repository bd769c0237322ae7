/** Options, checked before anything is sent, and the commands that they spell. Durations are in ms. */

import type { Value } from "./flights.js";
import type { Command } from "./link.js";
import { checkedTags, type Tags } from "./tags.js";

/** Stands for "not found" on a server that has no `XSETNIL`. All three libraries know it. */
export const NOT_FOUND = Buffer.from("\0herdless:not-found");

type ErrorClass = abstract new (...args: never[]) => unknown;

/** Turns values into bytes and back. */
export interface Codec {
  encode(value: unknown): Buffer | string;
  decode(data: Buffer): unknown;
}

/** The default codec, which the Python and Rust libraries share. */
export const json: Codec = {
  encode(value) {
    const text = JSON.stringify(value) as string | undefined;
    if (text === undefined) throw new TypeError(`JSON cannot hold a ${typeof value}`);
    return text;
  },
  decode: (data): unknown => JSON.parse(data.toString()),
};

export interface CacheOptions {
  codec?: Codec;
  /** Bounds the extra connections that waits block on; further waits poll. Default 16. */
  waitConnections?: number;
  /** How long a silent server takes to count as down. Default 2000. */
  responseTimeout?: number;
  /** Hears of what no caller does: outages, failed refreshes and fills. Default: `process.emitWarning`. */
  onError?: (error: Error) => void;
  /** Gets the key for each caller that shared another's wait or load, which the server cannot see. */
  onSpared?: (key: string) => void;
}

export interface StrictOptions {
  /** How long a value is fresh. */
  ttl: number;
  /** Names by which the value can be invalidated. The loader may add more, with `addTags`. */
  tags?: Tags;
  /** Errors that are answers, as classes or a test: each caller gets its own, and nothing backs off. */
  answers?: readonly ErrorClass[] | ((error: unknown) => boolean);
  /** How long a loader's `null` is cached. Default: `ttl`. */
  notFoundTtl?: number;
  /** Shortens each lifetime by a random fraction up to this. Default 0. */
  jitter?: number;
  /** The longest wait for other callers' loads. Default 30,000. */
  timeout?: number;
  /** How soon a dead loader is replaced. Default: the server's `lease-time`. */
  lease?: number;
  /** How long a running load keeps its lease, so that a hung one is replaced. Default 300,000. */
  renewFor?: number;
  /** Ends the call and releases its lease. The loader gets it too, except in a background refresh. */
  signal?: AbortSignal;
}

const POLICIES = ["xfetch", "linear", "rate", "none"] as const;

export interface LoadOptions extends StrictOptions {
  /** How long past its expiry a value is served while it reloads. Default: its rule's, or 0. */
  grace?: number;
  /** How long past its expiry a value is served while loads fail. Default 0. */
  ifError?: number;
  /** Who refreshes before the expiry. Default `xfetch`. */
  policy?: (typeof POLICIES)[number];
  /** Above 1, `xfetch` refreshes earlier. */
  beta?: number;
  /** The fraction of the lifetime before which nobody refreshes. Default 0.5. */
  after?: number;
}

const STRICT_NAMES = [
  "ttl",
  "tags",
  "answers",
  "notFoundTtl",
  "jitter",
  "timeout",
  "lease",
  "renewFor",
  "signal",
];
const STALE_NAMES = ["grace", "ifError", "policy", "beta", "after"];

export function checked(name: string, value: number, range: string, holds: boolean): number {
  if (!Number.isFinite(value) || !holds) throw new RangeError(`${name} must be ${range}, not ${value}`);
  return value;
}

export function milliseconds(name: string, value: number, least: 0 | 1): number {
  const whole = Math.ceil(value);
  checked(name, value, `${least} or more milliseconds`, value >= 0 && whole >= least && whole < 1e15);
  return whole;
}

/** An option's words, or none if it was left out. */
export function words<T>(word: string, value: T | undefined, check: (value: T) => number | string): string[] {
  return value === undefined ? [] : [word, String(check(value))];
}

function policy(name: string): string {
  if (POLICIES.some((known) => known === name)) return name;
  throw new RangeError(`policy must be one of ${POLICIES.join(", ")}, not ${name}`);
}

function answerTest(answers: NonNullable<StrictOptions["answers"]>): (error: unknown) => boolean {
  if (typeof answers === "function" && !(answers.prototype instanceof Error)) return answers;
  const classes: unknown = answers;
  if (Array.isArray(classes) && classes.every((kind) => typeof kind === "function")) {
    return (error) => classes.some((kind) => error instanceof kind);
  }
  throw new TypeError("answers must be an array of error classes, or a function that tests an error");
}

/** One call's checked options. */
export class Plan {
  readonly timeout: number;
  readonly renewFor: number;
  readonly signal: AbortSignal | undefined;
  readonly tags: string[];
  /** Hears whether the server took all that a load brought. */
  onFilled?: (stored: boolean) => void;
  readonly isAnswer: (error: unknown) => boolean;
  #ttl: number;
  readonly #notFoundTtl: number;
  readonly #jitter: number;
  #windows: string[];
  readonly #lease: string[];
  readonly #earlyRefresh: string[];

  constructor(
    options: LoadOptions,
    public strict: boolean,
  ) {
    for (const [name, value] of Object.entries(options)) {
      if (value === undefined || STRICT_NAMES.includes(name)) continue;
      if (!STALE_NAMES.includes(name)) throw new TypeError(`unknown option ${name}`);
      if (strict) throw new TypeError(`${name} does not apply to a strict read`);
    }
    this.timeout = milliseconds("timeout", options.timeout ?? 30_000, 0);
    this.renewFor = milliseconds("renewFor", options.renewFor ?? 300_000, 0);
    this.signal = options.signal;
    this.#ttl = milliseconds("ttl", options.ttl, 1);
    this.tags = checkedTags(options.tags ?? []);
    this.isAnswer = answerTest(options.answers ?? []);
    this.#jitter = options.jitter ?? 0;
    this.#notFoundTtl = milliseconds("notFoundTtl", options.notFoundTtl ?? options.ttl, 1);
    this.#lease = words("FOR", options.lease, (ms) => milliseconds("lease", ms, 1));
    this.#windows = [
      ...words("GRACE", options.grace, (ms) => milliseconds("grace", ms, 0)),
      ...words("IFERROR", options.ifError, (ms) => milliseconds("ifError", ms, 0)),
      ...words("JITTER", options.jitter, (n) =>
        checked("jitter", n, "at least 0 and below 1", n >= 0 && n < 1),
      ),
    ];
    this.#earlyRefresh = [
      ...words("POLICY", options.policy, policy),
      ...words("BETA", options.beta, (n) => checked("beta", n, "above 0", n > 0)),
      ...words("AFTER", options.after, (n) => checked("after", n, "from 0 to 1", n >= 0 && n <= 1)),
    ];
  }

  read(key: string): Command {
    return this.strict ? this.lease(key) : ["XGET", key, ...this.#earlyRefresh, ...this.#lease];
  }

  /** A read that never refreshes early, and to which `WAIT` may be added. */
  lease(key: string): Command {
    return ["LEASE", key, ...(this.strict ? [] : ["STALE"]), ...this.#lease];
  }

  /** For a load that learns its lifetime only at its end. */
  last(ttl: number, grace: number): void {
    this.#ttl = milliseconds("ttl", ttl, 1);
    this.#windows = ["GRACE", String(milliseconds("grace", grace, 0))];
  }

  fill(key: string, token: Buffer, { data, tags }: Value): Command {
    const rest = [...this.#windows, ...(tags.length > 0 ? ["TAGS", String(tags.length), ...tags] : [])];
    return data === null
      ? ["XSETNIL", key, "TOKEN", token, "PX", String(this.#notFoundTtl), ...rest]
      : ["XSET", key, data, "TOKEN", token, "PX", String(this.#ttl), ...rest];
  }

  plainFill(key: string, { data }: Value): Command {
    const ttl = (data === null ? this.#notFoundTtl : this.#ttl) * (1 - this.#jitter * Math.random());
    return ["SET", key, data ?? NOT_FOUND, "PX", String(Math.ceil(ttl))];
  }
}
