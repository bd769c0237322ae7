/** A load that Next.js runs itself, between a `get` and a `set`. It is an ordinary `Fetch`, whose loader waits. */

import type { Engine, Load } from "../engine.js";
import { OriginFailedError, WaitTimeoutError } from "../errors.js";
import { Fetch } from "../fetch.js";
import { Plan } from "../options.js";
import { Scope } from "../tags.js";

/** The load ended with nothing to store. */
class Unfilled extends Error {}

export interface Fill {
  data: Buffer;
  tags: string[];
  ttl: number;
  grace: number;
}

/** The clock that Next.js stamps entries with. */
export function now(): number {
  return performance.timeOrigin + performance.now();
}

/** The right to store a key's next value. */
export interface Claim {
  readonly key: string;
  /** A render that began before this may be older than an invalidation that the claim knows nothing of. */
  readonly since: number;
  /** Whether others are served a stale value meanwhile. */
  readonly refreshing: boolean;
  /** Settles once it has been answered. */
  readonly answered: Promise<void>;
  /** Whether it was stored. It is not if it was invalidated meanwhile. */
  fill(fill: Fill): Promise<boolean>;
  /** Nothing is stored. Those who wait go ahead at once, and a stale value stays if there is an `error`. */
  release(error?: unknown): void;
  /** Nobody waits for it any longer, but it can still be filled. */
  stepAside(): void;
}

export interface Reading {
  data?: Buffer;
  claim?: Claim;
  timedOut?: boolean;
}

export interface ReadOptions {
  timeout: number;
  lease: number | undefined;
  /** Whether the value goes into another that will be stored as fresh. */
  nested: boolean;
}

export function read(engine: Engine, key: string, { timeout, lease, nested }: ReadOptions): Promise<Reading> {
  // No renewal, since nothing says whether the render still runs. The fill brings the lifetime.
  const plan = new Plan({ ttl: 1, policy: "none", renewFor: 0, timeout, lease, answers: [Unfilled] }, false);
  return new Promise((resolve, reject) => {
    let claim: Claim | undefined;
    const load: Load = (_, caller) => {
      const scope = Scope.current();
      let settle: { fill: (values: Map<string, Buffer>) => void; fail: (error: unknown) => void };
      const loaded = new Promise<Map<string, Buffer>>((fill, fail) => (settle = { fill, fail }));
      const stored = new Promise<boolean>((done) => {
        plan.onFilled = done;
        loaded.catch(() => done(false));
      });
      const refreshing = caller === undefined;
      claim = {
        key,
        since: Math.floor(now()),
        refreshing,
        answered: loaded.then(ignore, ignore),
        async fill({ data, tags, ttl, grace }) {
          plan.last(ttl, grace);
          scope?.add(tags);
          settle.fill(new Map([[key, data]]));
          await fetched.catch((error: unknown) => {
            if (!(error instanceof Unfilled)) throw error;
          });
          return await stored;
        },
        stepAside: () => fetch.stepAside(),
        release: (error) => settle.fail(refreshing && error ? error : new Unfilled()),
      };
      if (!refreshing) resolve({ claim });
      return loaded;
    };
    const fetch = new Fetch(engine, load, plan, nested);
    const fetched = fetch.run([key]);
    fetched.then(
      (found) => resolve({ data: found.get(key)?.data ?? undefined, claim }),
      (error: Error) => {
        // Next.js knows no such errors. It renders for itself.
        if (error instanceof WaitTimeoutError) resolve({ timedOut: true });
        else if (error instanceof OriginFailedError) resolve({});
        else reject(error);
      },
    );
  });
}

function ignore(): void {}
