/** The server as the decisions see it: typed replies, outages, and no lease left behind. */

import { setTimeout as sleep } from "node:timers/promises";

import { asError, HerdlessError, isUnknown, UnsupportedError } from "./errors.js";
import type { Command, Link, WaitConnection } from "./link.js";
import { checked, milliseconds, type CacheOptions } from "./options.js";
import { Refusals } from "./refusals.js";
import { leasesIn, Outage, PlainMiss, Reply, type Answer, type Leases } from "./replies.js";
import { TIMED_OUT, unlessAborted, within } from "./time.js";
import { WaitPool } from "./wait-pool.js";

const MOST_OWED = 100_000;
const PROBE_INTERVAL = 100;
const LONGEST_WAIT = 4000;
/** How often a server without leases is asked again, in case herdless has taken its place. */
const PLAIN_INTERVAL = 2000;
/** A replica, or a primary without its replicas, may have missed invalidations. So they count too. */
const NOT_SERVING = /^(CLUSTERDOWN|LOADING|MASTERDOWN|NOREPLICAS|READONLY|TRYAGAIN)\b/;
const WHO_AM_I: [string, string] = ["CLIENT", "INFO"];

function field(clientInfo: unknown, name: string): string | undefined {
  return new RegExp(` ${name}=(\\S*)`).exec(String(clientInfo))?.[1];
}

export class Server {
  readonly #link: Link;
  readonly #pool: WaitPool;
  readonly #refusals: Refusals;
  readonly #responseTimeout: number;
  readonly #onError: (error: Error) => void;
  readonly #onSpared: CacheOptions["onSpared"];
  readonly #outages = new Map<string, Outage>();
  readonly #lastHeard = new Map<string, number>();
  readonly #plainMiss = new PlainMiss();
  readonly #plainUntil = new Map<string, number>();
  readonly #background = new Set<Promise<void>>();

  constructor(
    link: Link,
    { waitConnections: size = 16, responseTimeout = 2000, onError, onSpared }: CacheOptions,
  ) {
    this.#link = link;
    this.#refusals = new Refusals(link);
    this.#pool = new WaitPool(link, checked("waitConnections", size, "0 or more", size >= 0));
    this.#responseTimeout = milliseconds("responseTimeout", responseTimeout, 1);
    this.#onError = onError ?? ((error) => process.emitWarning(error));
    this.#onSpared = onSpared;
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
      return await this.#handOver(this.#block(connection, lease, ms, signal), signal, (reply) =>
        leasesIn([[key, reply]]),
      );
    } catch (aborted) {
      // Any command ends a wait. Closing the connection could lose a lease on its way here.
      connection.send(["EXISTS", key]).catch(() => undefined);
      throw aborted;
    }
  }

  /** Sends a command, even in an outage, and gives the client time to reconnect. Resolves to its error, if there is one. */
  tell(command: Command): Promise<Error | undefined> {
    return this.#unlessSilent(command[1], this.#link.send(command)).then(() => undefined, asError);
  }

  /** Like `tell`, for a command that answers 1 or 0 and is not worth a caller's wait for a connection. */
  confirm(command: Command): Promise<boolean | Error> {
    return this.#unlessAway(command[1], this.#link.send(command)).then(
      (reply) => Number(reply) === 1,
      asError,
    );
  }

  async revokeTags(how: "DEL" | "STALE", tags: string[]): Promise<void> {
    if (tags.length === 0) return;
    // A running load's tags are not known before it ends.
    this.forgetLoads();
    const sent = this.#link.sendKeyless?.(["XTAG", how, ...tags]);
    if (!sent) throw new UnsupportedError();
    await this.#unlessSilent("", sent).catch((error: Error) => {
      throw isUnknown(error) ? new UnsupportedError() : error;
    });
  }

  /** Runs an invalidation. If that finds the server away it rejects, and runs again when the server is back. */
  async insist(key: string, name: string, invalidate: () => Promise<void>): Promise<void> {
    try {
      await invalidate();
    } catch (error) {
      if (this.#isOutage(asError(error))) {
        const { owed } = this.#beginOutage(key, asError(error));
        if (owed.size < MOST_OWED) owed.set(name, invalidate);
      }
      throw error;
    }
  }

  /** A plain `GET`. */
  async look(key: string): Promise<Buffer | null> {
    const answer = await this.#ask(["GET", key]);
    if (answer instanceof Error) throw answer;
    return answer instanceof Reply ? answer.value.data : null;
  }

  isAway(key: string): boolean {
    return this.#outages.has(this.#link.node(key));
  }

  /** A release that is lost costs only time: the lease lapses. */
  async release(leases: Leases, ...how: string[]): Promise<void> {
    await Promise.all([...leases].map(([key, { token }]) => this.confirm(["XRELEASE", key, token, ...how])));
  }

  releaseSoon(leases: Leases): void {
    if (leases.size > 0) this.spawn(this.release(leases));
  }

  /** Keeps later callers out of the loads of `key`, or of all keys, that run without a lease. */
  forgetLoads(key?: string): void {
    for (const { loads } of [this.#plainMiss, ...this.#outages.values()]) loads.close(key);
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

  reportSpared(key: string): void {
    try {
      this.#onSpared?.(key);
    } catch (error) {
      this.report("onSpared failed", error);
    }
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
    const node = this.#link.node(key);
    const outage = this.#outages.get(node);
    if (outage) return outage;
    const plain = command[0] === "GET" || performance.now() < (this.#plainUntil.get(node) ?? 0);
    const reply = plain
      ? this.#link.send(["GET", key]).then((data) => (data === null ? this.#plainMiss : Reply.plain(data)))
      : this.#link.send(command).then((raw) => new Reply(raw));
    try {
      return await this.#unlessAway(key, reply);
    } catch (thrown) {
      // The client may yet deliver it, after a reconnection.
      reply.then((late) => this.releaseSoon(leasesIn([[key, late]]))).catch(() => undefined);
      const error = asError(thrown);
      if (this.#isOutage(error)) return this.#beginOutage(key, error);
      if (plain || !isUnknown(error)) return error;
      this.#turnPlain(node, error);
      return await this.#ask(["GET", key]);
    }
  }

  #turnPlain(node: string, error: Error): void {
    if (this.#plainUntil.size === 0) {
      this.report(
        "the server is not herdless, so plain GET and SET are used: each process loads for itself, " +
          "nothing is served stale, and a slow load can overwrite another process's invalidation",
        error,
      );
    }
    this.#plainUntil.set(node, performance.now() + PLAIN_INTERVAL);
  }

  /** The client's settings show neither a later `SELECT` nor a failover, so each wait asks where it is. */
  async #followClient(connection: WaitConnection): Promise<void> {
    if (this.#link.isCluster) return;
    const [theirs, ours] = await Promise.all([
      this.#link.sendKeyless?.(WHO_AM_I),
      connection.sendKeyless?.(WHO_AM_I),
    ]);
    // A deposed primary has old values.
    if (theirs && ours && field(theirs, "laddr") !== field(ours, "laddr")) {
      throw new HerdlessError("the client is on another server");
    }
    const database = field(theirs, "db");
    if (database !== undefined && database !== field(ours, "db")) await connection.select?.(database);
  }

  async #block(
    connection: WaitConnection,
    lease: Command,
    ms: number,
    signal: AbortSignal | undefined,
  ): Promise<Reply | undefined> {
    const slice = Math.ceil(Math.min(ms, LONGEST_WAIT, 0.8 * (this.#link.socketTimeout ?? Infinity)));
    // The application's client knows best what a failure means: a moved slot, an outage or nothing.
    const sent = this.#refusals
      .unlessRefused(this.#followClient(connection))
      .then(() => connection.send([...lease, "WAIT", signal?.aborted ? "0" : String(slice)]))
      .catch(() => undefined);
    const raw = await within(sent, slice + this.#responseTimeout);
    if (raw === undefined || raw === TIMED_OUT) {
      this.#pool.discard(connection);
      return undefined;
    }
    this.#pool.keep(connection);
    return new Reply(raw);
  }

  #unlessAway<T>(key: string, reply: Promise<T>): Promise<T> {
    return this.#unlessSilent(key, this.#refusals.unlessRefused(reply));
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
    if (error instanceof UnsupportedError) return false;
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
      // A write that changes nothing, since a replica would answer a read.
      const error = await this.tell(["XRENEW", key, "0"]);
      if (error && this.#isOutage(error)) continue;
      await this.#repay(outage);
      if (outage.owed.size === 0) break;
    }
    outage.over = true;
    if (this.#outages.get(node) === outage) this.#outages.delete(node);
  }

  async #repay({ owed }: Outage): Promise<void> {
    const due = [...owed];
    owed.clear();
    const repeats = due.map(([name, invalidate]) =>
      invalidate().catch((error: unknown) => {
        if (this.#isOutage(asError(error))) owed.set(name, invalidate);
        else this.report(`the server refused ${name}`, error);
      }),
    );
    await Promise.all(repeats);
  }
}
