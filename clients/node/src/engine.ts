/** What a cache's calls share: the server, the open waits, and loads under a lease. */

import { Flights } from "./flights.js";
import type { Codec, Plan } from "./options.js";
import type { Leases, Server } from "./server.js";
import { unlessAborted } from "./time.js";

export type Load = (keys: string[], signal: AbortSignal | undefined) => Promise<ReadonlyMap<string, unknown>>;
export type Encoded = Map<string, Buffer | null>;

export class Engine {
  readonly waits = new Flights();

  constructor(
    readonly server: Server,
    readonly codec: Codec,
  ) {}

  /** Runs the loader and keeps `leases` open meanwhile. */
  async load(keys: string[], load: Load, leases: Leases, plan: Plan, signal?: AbortSignal): Promise<Encoded> {
    const renewal = this.#renew(leases, plan);
    try {
      const values = await unlessAborted(load([...keys], signal), signal);
      if (values.size > 0 && !keys.some((key) => values.has(key))) {
        // Most likely keyed by ids. Caching "not found" for the whole batch would hide that.
        throw new TypeError("a batch loader must return a Map from the keys that it was given");
      }
      return new Map(keys.map((key) => [key, this.#encode(values.get(key))]));
    } finally {
      clearInterval(renewal);
    }
  }

  async fill(leases: Leases, loaded: Encoded, plan: Plan): Promise<void> {
    const fills = [...leases].map(async ([key, lease]) => {
      // A 0 needs nothing from here: the key was invalidated, and the server has ended the lease.
      const error = await this.server.tell(plan.fill(key, lease.token, loaded.get(key) ?? null));
      if (error) {
        this.server.report(`cannot store ${JSON.stringify(key)}`, error);
        this.server.releaseSoon(new Map([[key, lease]]));
      }
    });
    await Promise.all(fills);
  }

  /** Reloads in the background values that callers can use meanwhile. */
  refresh(leases: Leases, load: Load, plan: Plan): void {
    const keys = [...leases.keys()];
    const failed = (error: unknown): Promise<void> => {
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
    if (!first) return undefined;
    const deadline = performance.now() + plan.renewFor;
    const timer = setInterval(() => {
      if (performance.now() >= deadline) clearInterval(timer);
      else for (const [key, { token }] of leases) void this.server.tell(["XRENEW", key, token]);
    }, first.ms / 3);
    return timer.unref();
  }
}
