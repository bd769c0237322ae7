/** The server as the decisions see it: typed replies, outages, and no lease left behind. */

import { setTimeout as sleep } from "node:timers/promises";

import { asError, HerdlessError } from "./errors.js";
import { Flights } from "./flights.js";
import type { Command, Link, WaitConnection } from "./link.js";
import { checked, milliseconds, type CacheOptions } from "./options.js";
import { TIMED_OUT, unlessAborted, within } from "./time.js";
import { WaitPool } from "./wait-pool.js";

const PROBE_INTERVAL = 100;
const LONGEST_WAIT = 4000;
const NOT_SERVING = /^(CLUSTERDOWN|LOADING|MASTERDOWN|TRYAGAIN)\b/;

/** What `XGET` and `LEASE` answer. */
export class Reply {
  readonly data: Buffer | null;
  readonly hint: string;
  readonly hasValue: boolean;
  readonly token: Buffer | null;
  readonly ms: number;

  constructor(raw: unknown) {
    const [data, hint, state, token, ms] = raw as [
      Buffer | null,
      Buffer,
      Buffer,
      Buffer | null,
      number | string,
    ];
    this.data = data;
    this.hint = hint.toString();
    this.hasValue = state.toString() !== "miss";
    this.token = token;
    this.ms = Number(ms);
  }
}

/** A server that cannot be reached, and the loads that stand in for it. */
export class Outage {
  readonly loads = new Flights();
  over = false;
}

export type Answer = Reply | Outage | Error;
export type Leases = Map<string, { token: Buffer; ms: number }>;

export function leasesIn(answers: Iterable<readonly [string, Answer | undefined]>): Leases {
  const leases: Leases = new Map();
  for (const [key, answer] of answers) {
    if (answer instanceof Reply && answer.token) leases.set(key, { token: answer.token, ms: answer.ms });
  }
  return leases;
}

export class Server {
  readonly #link: Link;
  readonly #pool: WaitPool;
  readonly #responseTimeout: number;
  readonly #onError: (error: Error) => void;
  readonly #outages = new Map<string, Outage>();
  readonly #lastHeard = new Map<string, number>();
  readonly #background = new Set<Promise<void>>();

  constructor(link: Link, { waitConnections: size = 16, responseTimeout = 2000, onError }: CacheOptions) {
    this.#link = link;
    this.#pool = new WaitPool(link, checked("waitConnections", size, "0 or more", size >= 0));
    this.#responseTimeout = milliseconds("responseTimeout", responseTimeout, 1);
    this.#onError = onError ?? ((error) => process.emitWarning(error));
    link.onEnd(() => this.#pool.close());
  }

  /** Asks about each key without blocking. The caller must answer the leases among the replies. */
  read(commands: Command[], signal?: AbortSignal): Promise<(readonly [string, Answer])[]> {
    const answers = Promise.all(
      commands.map(async (command) => [command[1], await this.#ask(command)] as const),
    );
    return this.#handOver(answers, signal, leasesIn);
  }

  /** Waits at the server for a slice of `ms`. Gives nothing if no connection can be had for it. */
  async wait(lease: Command, ms: number, signal: AbortSignal | undefined): Promise<Reply | undefined> {
    const connection = this.#pool.take();
    if (!connection) return undefined;
    const key = lease[1];
    try {
      return await this.#handOver(this.#block(connection, lease, ms), signal, (reply) =>
        leasesIn([[key, reply]]),
      );
    } catch (aborted) {
      // Any command ends a wait. Closing the connection could lose a lease on its way here.
      connection.send(["EXISTS", key]).catch(() => undefined);
      throw aborted;
    }
  }

  /** Sends a command, even in an outage. Resolves to its error, if there is one. */
  tell(command: Command): Promise<Error | undefined> {
    return this.#unlessSilent(command[1], this.#link.send(command)).then(() => undefined, asError);
  }

  /** A release that is lost costs only time: the lease lapses. */
  async release(leases: Leases, ...how: string[]): Promise<void> {
    await Promise.all([...leases].map(([key, { token }]) => this.tell(["XRELEASE", key, token, ...how])));
  }

  releaseSoon(leases: Leases): void {
    if (leases.size > 0) this.spawn(this.release(leases));
  }

  /** Keeps later callers out of any load of `key` that an outage began. */
  forgetLoads(key: string): void {
    for (const outage of this.#outages.values()) outage.loads.close(key);
  }

  /** Lets `close` wait for `work`. */
  spawn(work: Promise<void>): void {
    const job = work.catch((error) => this.report("background work failed", error));
    this.#background.add(job);
    void job.finally(() => this.#background.delete(job));
  }

  report(what: string, cause: unknown): void {
    const error = new HerdlessError(`${what}: ${asError(cause).message}`, { cause });
    // Outside the cache's own work, so that a listener that throws cannot strand a lease.
    queueMicrotask(() => this.#onError(error));
  }

  async close(): Promise<void> {
    while (this.#background.size > 0) await Promise.all(this.#background);
    for (const outage of this.#outages.values()) outage.over = true;
    this.#outages.clear();
    this.#pool.close();
  }

  /** Gives the caller the result of `work` or, if the caller has left, gives its leases back. */
  async #handOver<T>(
    work: Promise<T>,
    signal: AbortSignal | undefined,
    leases: (result: T) => Leases,
  ): Promise<T> {
    try {
      return await unlessAborted(work, signal);
    } catch (aborted) {
      this.spawn(work.then((result) => this.release(leases(result))));
      throw aborted;
    }
  }

  async #ask(command: Command): Promise<Answer> {
    const key = command[1];
    const outage = this.#outages.get(this.#link.node(key));
    if (outage) return outage;
    const reply = this.#link.send(command).then((raw) => new Reply(raw));
    try {
      return await this.#unlessSilent(key, reply);
    } catch (thrown) {
      // The client may yet deliver it, after a reconnection.
      reply.then((late) => this.releaseSoon(leasesIn([[key, late]]))).catch(() => undefined);
      const error = asError(thrown);
      return this.#isOutage(error) ? this.#beginOutage(key, error) : error;
    }
  }

  async #block(connection: WaitConnection, lease: Command, ms: number): Promise<Reply | undefined> {
    const slice = Math.ceil(Math.min(ms, LONGEST_WAIT, 0.8 * (this.#link.socketTimeout ?? Infinity)));
    // The application's client knows best what a failure means: a moved slot, an outage or nothing.
    const sent = connection.send([...lease, "WAIT", String(slice)]).catch(() => undefined);
    const raw = await within(sent, slice + this.#responseTimeout);
    if (raw === undefined || raw === TIMED_OUT) {
      this.#pool.discard(connection);
      return undefined;
    }
    this.#pool.keep(connection);
    return new Reply(raw);
  }

  /** Both clients queue commands for a server that is away. One that is working through a backlog is not. */
  async #unlessSilent<T>(key: string, reply: Promise<T>): Promise<T> {
    const node = this.#link.node(key);
    let left = this.#responseTimeout;
    while (left > 0) {
      const result = await within(reply, left);
      if (result !== TIMED_OUT) {
        this.#lastHeard.set(node, performance.now());
        return result;
      }
      left = (this.#lastHeard.get(node) ?? -Infinity) + this.#responseTimeout - performance.now();
    }
    throw new HerdlessError(`the server did not answer within ${this.#responseTimeout} ms`);
  }

  #isOutage(error: Error): boolean {
    return !this.#link.isReplyError(error) || NOT_SERVING.test(error.message);
  }

  #beginOutage(key: string, error: Error): Outage {
    const node = this.#link.node(key);
    let outage = this.#outages.get(node);
    if (!outage) {
      outage = new Outage();
      this.#outages.set(node, outage);
      this.report("the cache is unreachable, so calls go to their loaders", error);
      void this.#probe(node, key, outage);
    }
    return outage;
  }

  /** Ends the outage when the server answers, so that no caller pays for finding out. */
  async #probe(node: string, key: string, outage: Outage): Promise<void> {
    for (;;) {
      await sleep(PROBE_INTERVAL, undefined, { ref: false });
      if (outage.over) return;
      const error = await this.tell(["EXISTS", key]);
      if (!error || !this.#isOutage(error)) break;
    }
    outage.over = true;
    if (this.#outages.get(node) === outage) this.#outages.delete(node);
  }
}
