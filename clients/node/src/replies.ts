/** What a read can come back with. */

import { Flights, type Value } from "./flights.js";
import { NOT_FOUND } from "./options.js";

type Raw = [
  Buffer | null,
  Buffer | string,
  Buffer | string,
  Buffer | null,
  number | string,
  (Buffer[] | null)?,
];

/** What `XGET` and `LEASE` answer. */
export class Reply {
  readonly value: Value;
  readonly hint: string;
  readonly hasValue: boolean;
  readonly stale: boolean;
  readonly token: Buffer | null;
  readonly ms: number;

  constructor(raw: unknown) {
    const [data, hint, state, token, ms, tags] = raw as Raw;
    this.value = { data: data?.equals(NOT_FOUND) ? null : data, tags: tags?.map(String) ?? [] };
    this.hint = hint.toString();
    this.hasValue = state.toString() !== "miss";
    this.stale = state.toString() === "stale";
    this.token = token;
    this.ms = Number(ms);
  }

  /** A hit of `GET`. */
  static plain(data: unknown): Reply {
    return new Reply([data, "use", "fresh", null, 0]);
  }

  /** What a reader hears who will not take this stale value. */
  withoutValue(): Reply {
    const [hint, ms] = this.token ? ["refresh", this.ms] : ["wait", 5];
    return new Reply([null, hint, "miss", this.token, ms]);
  }
}

/** A server that cannot be reached, and the loads that stand in for it. */
export class Outage {
  readonly loads = new Flights();
  /** Invalidations to repeat before the server is read again, by name. */
  readonly owed = new Map<string, () => Promise<void>>();
  over = false;
}

/** A miss on a server that has no leases, and the loads that this process shares instead. */
export class PlainMiss {
  readonly loads = new Flights();
}

export type Answer = Reply | Outage | PlainMiss | Error;
export type Leases = Map<string, { token: Buffer; ms: number }>;

export function leasesIn(answers: Iterable<readonly [string, Answer | undefined]>): Leases {
  const leases: Leases = new Map();
  for (const [key, answer] of answers) {
    if (answer instanceof Reply && answer.token) leases.set(key, { token: answer.token, ms: answer.ms });
  }
  return leases;
}
