/**
 * One call, from its first read to its values. A single key is a batch of one.
 *
 * Each round reads the keys that are still missing and then either loads or waits, never both, so a
 * call holds no lease while it blocks.
 */

import { NOTHING_TO_SHARE, type Encoded, type Engine, type Load } from "./engine.js";
import { OriginFailedError, WaitTimeoutError } from "./errors.js";
import { moment, type Flight, type Outcome } from "./flights.js";
import type { Plan } from "./options.js";
import type { Command } from "./link.js";
import { leasesIn, Outage, PlainMiss, Reply, type Answer, type Leases } from "./replies.js";
import type { Server } from "./server.js";
import { Scope } from "./tags.js";
import { pause, TIMED_OUT, within } from "./time.js";

type Answers = Map<string, Answer>;

export class Fetch {
  readonly #arrived = moment();
  readonly #found: Encoded = new Map();
  /** The flights that this call must land. */
  readonly #led = new Map<string, Flight>();
  /** The keys among those that it stores with `SET`. */
  readonly #plain = new Map<string, PlainMiss>();
  /** The keys for which it has followed another caller, and has neither loaded nor waited since. */
  readonly #spared = new Set<string>();
  readonly #outer = Scope.current();
  readonly #server: Server;
  #leases: Leases = new Map();
  #patience: number;

  /** @param staleOnlyToRefresh Waits, rather than take a stale value that another caller is refreshing. */
  constructor(
    private readonly engine: Engine,
    private readonly loader: Load,
    private readonly plan: Plan,
    private readonly staleOnlyToRefresh = false,
  ) {
    this.#server = engine.server;
    this.#patience = plan.timeout;
  }

  async run(missing: string[]): Promise<Encoded> {
    let answers: Answers = new Map();
    this.#outer?.add(this.plan.tags);
    try {
      while ((missing = missing.filter((key) => !this.#found.has(key))).length > 0) {
        this.plan.signal?.throwIfAborted();
        const reads = missing.filter((key) => !answers.has(key)).map((key) => this.plan.read(key));
        answers = await this.#round(new Map([...answers, ...(await this.#read(reads, this.plan.signal))]));
      }
      for (const { tags } of this.#found.values()) this.#outer?.add(tags);
      for (const key of this.#spared) this.#server.reportSpared(key);
      return this.#found;
    } finally {
      this.#server.releaseSoon(this.#takeLeases());
      this.#landAll(() => undefined);
    }
  }

  /** Lets other callers go ahead of the running load. Its tokens can still fill, as after any lapse. */
  stepAside(): void {
    for (const [key, { token }] of this.#leases) void this.#server.tell(["XRENEW", key, token, "FOR", "1"]);
    this.#landAll(() => "bypass");
  }

  #withTags(command: Command): Command {
    return this.#outer ? [...command, "WITHTAGS"] : command;
  }

  async #read(commands: Command[], signal?: AbortSignal): Promise<(readonly [string, Answer])[]> {
    const sent = commands.map((command) => this.#withTags(command));
    return (await this.#server.read(sent, signal)).map(([key, answer]) => [key, this.#vet(answer)]);
  }

  /** Turns down the stale values that this call must not use. */
  #vet(answer: Answer): Answer {
    if (!(answer instanceof Reply && answer.stale)) return answer;
    // An outer load would store as fresh what a tag has outdated.
    if (answer.value.tags.length === 0 && (answer.token || !this.staleOnlyToRefresh)) return answer;
    this.plan.strict = true;
    return answer.withoutValue();
  }

  /** Acts on `answers`. Returns the answer that a wait brought, if there was one. */
  async #round(answers: Answers): Promise<Answers> {
    this.#accept(answers);
    const toLoad: string[] = [];
    const toFollow: [string, Flight, Outage | undefined][] = [];
    let toAwait: [string, Reply] | undefined;
    for (const [key, answer] of answers) {
      if (answer instanceof Outage || answer instanceof PlainMiss) {
        const { flight, leads } = answer.loads.join(key);
        if (leads) {
          this.#led.set(key, flight);
          toLoad.push(key);
          if (answer instanceof PlainMiss) this.#plain.set(key, answer);
        } else toFollow.push([key, flight, answer instanceof Outage ? answer : undefined]);
      } else if (!(answer instanceof Reply)) throw answer;
      else if (answer.hint === "failed") throw new OriginFailedError(key, answer.ms);
      else if (answer.hint === "wait") toAwait ??= [key, answer];
      else if (!answer.hasValue) toLoad.push(key);
    }

    if (toLoad.length > 0) await this.#load(toLoad);
    for (const followed of toFollow) await this.#follow(...followed);
    return toAwait && toLoad.length + toFollow.length === 0 ? this.#wait(...toAwait) : new Map();
  }

  /** Takes the values and the leases, before anything can throw. */
  #accept(answers: Answers): void {
    for (const [key, answer] of answers) {
      if (answer instanceof Reply && answer.hasValue) this.#found.set(key, answer.value);
    }
    const early: Leases = new Map();
    for (const [key, lease] of leasesIn(answers)) {
      this.#leases.delete(key);
      (this.#found.has(key) ? early : this.#leases).set(key, lease);
    }
    if (early.size > 0) this.engine.refresh(early, this.loader, this.plan);
  }

  async #load(keys: string[]): Promise<void> {
    for (const key of keys) this.#spared.delete(key);
    const begun = moment();
    let loaded: Encoded;
    try {
      loaded = await this.engine.load(keys, this.loader, this.#leases, this.plan, {
        signal: this.plan.signal,
        outer: this.#outer,
      });
    } catch (error) {
      // A caller that left says nothing about the origin.
      this.plan.signal?.throwIfAborted();
      const leases = this.#takeLeases();
      if (this.plan.isAnswer(error)) {
        await this.#server.release(leases, ...NOTHING_TO_SHARE);
        this.#landAll(() => "bypass");
        throw error;
      }
      await this.#server.release(leases, "FAILED");
      // Followers of a lease hear from the server, which may have a stale value for them.
      this.#landAll((key) => (leases.has(key) ? undefined : { error }));
      if (this.plan.strict || leases.size < keys.length || !(await this.#fallBack(keys))) throw error;
      this.#server.report(`loading ${JSON.stringify(keys)} failed, so stale values are served`, error);
      return;
    }
    // This load began after the call did, so it is good for the call even if the fill is refused.
    for (const [key, value] of loaded) this.#found.set(key, value);
    if (this.#plain.size > 0) {
      // A flight that has been closed was invalidated from this process.
      const current = keys.filter(
        (key) => this.#led.has(key) && this.#plain.get(key)?.loads.isOpen(key, this.#led.get(key)),
      );
      this.#plain.clear();
      await this.engine.fillPlainly(current, loaded, this.plan);
    }
    const filled = this.engine.fill(this.#takeLeases(), loaded, this.plan);
    this.#landAll((key) => ({ value: loaded.get(key)!, begun }));
    await filled;
  }

  /** Looks for the values that a failure has just made servable. */
  async #fallBack(keys: string[]): Promise<boolean> {
    const answers = await this.#read(keys.map((key) => this.plan.lease(key)));
    this.#server.releaseSoon(leasesIn(answers));
    for (const [key, answer] of answers) {
      if (!(answer instanceof Reply && answer.hasValue)) return false;
      this.#found.set(key, answer.value);
    }
    return true;
  }

  async #wait(key: string, reply: Reply): Promise<Answers> {
    const { flight, leads } = this.engine.waits.join(`${this.plan.strict}:${!this.#outer}:${key}`);
    if (!leads) {
      await this.#follow(key, flight);
      return new Map();
    }
    this.#led.set(key, flight);
    this.#spared.delete(key);
    const { begun, answer } = await this.#waitAtServer(key, reply);
    if (answer instanceof Reply && answer.token && !answer.hasValue) {
      // All who follow so far arrived before the coming load. Later callers need a wait of their own.
      flight.close();
    } else if (answer instanceof Reply && answer.hasValue) {
      this.#landAll(() => ({ value: answer.value, begun }));
    } else {
      this.#landAll(() => (answer instanceof Reply && answer.hint === "bypass" ? "bypass" : undefined));
    }
    this.#leases = leasesIn([[key, answer]]);
    return new Map([[key, answer]]);
  }

  async #waitAtServer(key: string, reply: Reply): Promise<{ begun: number; answer: Answer }> {
    const { signal } = this.plan;
    const deadline = performance.now() + this.#patience;
    const left = (): number => deadline - performance.now();
    while (left() > 0) {
      const sent = performance.now();
      let begun = moment();
      const waited = await this.#server.wait(this.#withTags(this.plan.lease(key)), left(), signal);
      let answer = waited && this.#vet(waited);
      if (answer === undefined) {
        await pause(Math.min(reply.ms, left()), signal);
        begun = moment();
        answer = new Map(await this.#read([this.plan.lease(key)], signal)).get(key) ?? reply;
      }
      if (!(answer instanceof Reply) || answer.hint !== "wait") {
        this.#patience = left();
        return { begun, answer };
      }
      reply = answer;
      // A server with too many waiters answers at once.
      await pause(Math.min(sent + Math.min(reply.ms, 50) - performance.now(), left()), signal);
    }
    throw new WaitTimeoutError(key, this.plan.timeout);
  }

  async #follow(key: string, flight: Flight, outage?: Outage): Promise<void> {
    this.#spared.add(key);
    const started = performance.now();
    const outcome = await within(flight.landed, this.#patience, this.plan.signal);
    this.#patience -= performance.now() - started;
    if (outcome === TIMED_OUT) {
      // In an outage no lease lapses, so a hung loader is replaced from here.
      if (performance.now() - flight.opened > this.plan.renewFor) flight.close();
      throw new WaitTimeoutError(key, this.plan.timeout);
    }
    if (outcome === undefined) return;
    if (outcome === "bypass") return await this.#load([key]);
    if ("error" in outcome) throw new OriginFailedError(key, 0, { cause: outcome.error });
    // While the server is away, the only invalidations are this process's, which close the flight.
    const undisturbed = outage !== undefined && !outage.over && !this.plan.strict;
    if (this.#arrived < outcome.begun || undisturbed) this.#found.set(key, outcome.value);
  }

  #takeLeases(): Leases {
    const leases = this.#leases;
    this.#leases = new Map();
    return leases;
  }

  #landAll(outcome: (key: string) => Outcome): void {
    for (const [key, flight] of this.#led) flight.land(outcome(key));
    this.#led.clear();
  }
}
