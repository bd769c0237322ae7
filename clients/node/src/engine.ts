/** What a cache's calls share: the server, the open waits, and loads under a lease. */

import { UnsupportedError } from "./errors.js";
import { Flights, type Value } from "./flights.js";
import type { Codec, Plan } from "./options.js";
import type { Leases } from "./replies.js";
import type { Server } from "./server.js";
import { Scope } from "./tags.js";
import { unlessAborted } from "./time.js";

/** The call that waits for a load. A background refresh has none. */
export interface Caller {
  signal: AbortSignal | undefined;
  /** The load that it is part of. */
  outer: Scope | undefined;
}

export type Load = (keys: string[], caller: Caller | undefined) => Promise<ReadonlyMap<string, unknown>>;
export type Encoded = Map<string, Value>;

/** Answers all waiters at once, drops the old value, and is over before the next caller comes. */
export const NOTHING_TO_SHARE = ["BYPASS", "1"];

export class Engine {
  readonly waits = new Flights();

  constructor(
    readonly server: Server,
    readonly codec: Codec,
  ) {}

  /** Runs the loader and keeps `leases` open meanwhile. */
  async load(keys: string[], load: Load, leases: Leases, plan: Plan, caller?: Caller): Promise<Encoded> {
    const scope = new Scope(caller?.outer);
    scope.add(plan.tags);
    const renewal = this.#renew(leases, plan);
    try {
      const values = await unlessAborted(
        scope.run(() => load([...keys], caller)),
        caller?.signal,
      );
      if (values.size > 0 && !keys.some((key) => values.has(key))) {
        // Most likely keyed by ids. Caching "not found" for the whole batch would hide that.
        throw new TypeError("a batch loader must return a Map from the keys that it was given");
      }
      return new Map(
        keys.map((key) => [key, { data: this.#encode(values.get(key)), tags: scope.tagsOf(key) }]),
      );
    } finally {
      clearInterval(renewal);
    }
  }

  async fill(leases: Leases, loaded: Encoded, plan: Plan): Promise<void> {
    const fills = [...leases].map(async ([key, lease]) => {
      // A 0 needs nothing from here: the key was invalidated, and the server has ended the lease.
      const reply = await this.server.confirm(plan.fill(key, lease.token, loaded.get(key)!));
      if (typeof reply === "boolean") return reply;
      // With too many tags, no other caller's value would fit either.
      const how = reply.message.endsWith("tags at most") ? NOTHING_TO_SHARE : [];
      this.server.spawn(this.server.release(new Map([[key, lease]]), ...how));
      this.server.report(`cannot store ${JSON.stringify(key)}`, reply);
      return false;
    });
    const stored = (await Promise.all(fills)).every(Boolean) && fills.length > 0;
    plan.onFilled?.(stored);
  }

  async fillPlainly(keys: string[], loaded: Encoded, plan: Plan): Promise<void> {
    if (keys.some((key) => loaded.get(key)!.tags.length > 0)) throw new UnsupportedError();
    const fills = keys.map(async (key) => {
      const error = await this.server.confirm(plan.plainFill(key, loaded.get(key)!));
      if (error instanceof Error) this.server.report(`cannot store ${JSON.stringify(key)}`, error);
    });
    await Promise.all(fills);
  }

  /** Reloads in the background values that callers can use meanwhile. */
  refresh(leases: Leases, load: Load, plan: Plan): void {
    const keys = [...leases.keys()];
    const failed = (error: unknown): Promise<void> => {
      if (plan.isAnswer(error)) return this.server.release(leases, ...NOTHING_TO_SHARE);
      this.server.report(`refreshing ${JSON.stringify(keys)} failed`, error);
      return this.server.release(leases, "FAILED");
    };
    this.server.spawn(
      this.load(keys, load, leases, plan).then((loaded) => this.fill(leases, loaded, plan), failed),
    );
  }

  #encode(value: unknown): Buffer | null {
    if (value === null || value === undefined) return null;
    const data = this.codec.encode(value);
    return typeof data === "string" ? Buffer.from(data) : data;
  }

  #renew(leases: Leases, plan: Plan): NodeJS.Timeout | undefined {
    // One call's leases all have the same length.
    const [first] = leases.values();
    if (!first || plan.renewFor === 0) return undefined;
    const deadline = performance.now() + plan.renewFor;
    const timer = setInterval(() => {
      if (performance.now() >= deadline) clearInterval(timer);
      else for (const [key, { token }] of leases) void this.server.tell(["XRENEW", key, token]);
    }, first.ms / 3);
    return timer.unref();
  }
}
