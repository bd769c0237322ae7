/** Next.js's entries and tags, as keys and tags of the server. Both handlers are built on it. */

import { createHash, randomUUID } from "node:crypto";
import { deserialize, serialize } from "node:v8";

import { engineOf, type Cache } from "../cache.js";
import { Engine } from "../engine.js";
import type { Command } from "../link.js";
import { milliseconds } from "../options.js";
import type { Server } from "../server.js";
import { LONGEST_TAG } from "../tags.js";
import type { Build, CacheControl } from "./build.js";
import { isBuilding, readInBuild } from "./building.js";
import { now, read, type Claim, type Reading } from "./claim.js";
import { Joined } from "./joined.js";
import { currentRequest, UNKNOWN_REQUEST, type Request } from "./requests.js";

export interface HandlerOptions {
  /** Starts every key and tag. Sites that share a database need one each. Default `next:`. */
  prefix?: string;
  /** The longest wait for another render, in ms, before a request renders for itself. Default 30,000. */
  timeout?: number;
  /** How soon, in ms, a render that has not ended is replaced. Default: the server's `lease-time`. */
  lease?: number;
}

/** In seconds. */
export interface Lifetime {
  revalidate: number;
  expire: number;
}

export interface Found<T> {
  /** With a claim as well, it is stale and this caller is to refresh it. */
  entry?: T;
  claim?: Claim;
}

interface Stored<T> {
  entry: T;
  since: number;
  /** A tag that no other value has. */
  version: string;
  pathTags: string[];
}

/** No entry is fresh, or stale, for longer. It is the `expire` of Next.js's `max` profile. */
const YEAR = 365 * 24 * 3600;
/** What `revalidatePath` revalidates. */
export const PATH_TAG = "_N_T_";
/** How long other tags' revalidations are noted. It is for a build that has yet to start. */
const MONTH = 30 * 24 * 3600;
/** By then a lease of the default length has lapsed, and its token can no longer fill. */
const LONGEST_CLAIM = 70_000;
const UNCACHEABLE_FOR = 10_000;
const MOST_UNCACHEABLE = 10_000;

/** The codec: entries are serialized here. */
const BYTES = { encode: (data: unknown) => data as Buffer, decode: (data: Buffer) => data };

export function digest(text: string): string {
  return createHash("sha256").update(text).digest("base64url");
}

/** What is left of a lifetime after `age` ms. */
export function lifetimeOf({ revalidate, expire = Infinity }: CacheControl, age = 0): Lifetime {
  return {
    revalidate: (revalidate === false ? Infinity : revalidate) - age / 1000,
    expire: expire - age / 1000,
  };
}

function opened<T>({ data, claim }: Reading): Found<T> {
  return { entry: data && (deserialize(data) as Stored<T>).entry, claim };
}

export class Store {
  readonly joined = new Joined();
  /** Known once Next.js has said where it is. */
  build: Build | undefined;
  readonly #prefix: string;
  readonly #timeout: number;
  readonly #lease: number | undefined;
  /** Until when requests do not wait for a key, since its last render had nothing to share. */
  readonly #uncacheable = new Map<string, number>();
  #engine: Promise<Engine> | undefined;

  constructor(
    private readonly open: () => Cache | Promise<Cache>,
    { prefix = "next:", timeout = 30_000, lease }: HandlerOptions,
  ) {
    this.#prefix = prefix;
    this.#timeout = milliseconds("timeout", timeout, 0);
    this.#lease = lease === undefined ? undefined : milliseconds("lease", lease, 1);
  }

  /**
   * @param pathTags Those of the page that is being rendered.
   * @param mayComeLate Whether the entry may be rendered after the response, which was then a fallback.
   */
  async get<T>(name: string, pathTags: string[] = [], mayComeLate = false): Promise<Found<T>> {
    if (isBuilding()) return opened(readInBuild(name));
    const [key, request] = [this.#key(name), currentRequest()];
    const own = request !== UNKNOWN_REQUEST && [...request.claims].find((claim) => claim.key === key);
    // Next.js renders some pages twice, and a request must not wait for itself.
    if (own && !own.refreshing) return { claim: own };
    const engine = await this.#connected();
    for (let attempt = 0; attempt < 3; attempt++) {
      const waits = !own && (this.#uncacheable.get(key) ?? 0) < now();
      const options = {
        timeout: waits ? this.#timeout : 0,
        lease: this.#lease,
        nested: request.claims.size > 0 && !this.build?.isRenderingDynamically(),
      };
      const { data, claim, timedOut } = await read(engine, key, options);
      if (claim) this.#watch(claim, request, mayComeLate);
      if (timedOut && waits) this.#noteUncacheable(key);
      if (!data) return { claim: claim ?? (own || undefined) };
      this.#uncacheable.delete(key);
      const stored = deserialize(data) as Stored<T>;
      // An entry has the tags of the page that rendered it. Other pages that use it compare times.
      const others = pathTags.filter((tag) => !stored.pathTags.includes(tag));
      if (!(await this.isRevalidated(others, stored.since))) return { entry: stored.entry, claim };
      if (claim) return { claim };
      // By its own tag, since a DEL from each reader would void the render that replaces it.
      await engine.server.revokeTags("DEL", [this.#tag(stored.version)]);
    }
    return {};
  }

  /**
   * Like `get`, but claims a fresh entry too. Others are served it until the claim is answered.
   *
   * @param subject What `isRevalidated` will know it by.
   */
  async getToReplace<T>(name: string, subject: string): Promise<Found<T>> {
    const [key, engine] = [this.#key(name), await this.#connected()];
    const options = { timeout: this.#timeout, lease: this.#lease, nested: false };
    let reading: Reading = {};
    for (let attempt = 0; attempt < 3 && !reading.claim && !reading.timedOut; attempt++) {
      // This also voids a running render, whose data may be older.
      await this.#invalidate(key, `XSTALE ${key}`, (server) =>
        this.#send(server, ["XSTALE", key], this.#note(subject)),
      );
      reading = await read(engine, key, options);
      // Another render has the lease, so this one is next.
      if (!reading.claim && !reading.timedOut)
        reading = { ...(await read(engine, key, { ...options, nested: true })), data: reading.data };
    }
    if (reading.claim) this.#watch(reading.claim, currentRequest(), true);
    return opened(reading);
  }

  /** A claim that belongs to no request. */
  async claimIfMissing(name: string): Promise<Claim | undefined> {
    const options = { timeout: 0, lease: this.#lease, nested: false };
    const { data, claim } = await read(await this.#connected(), this.#key(name), options);
    if (data) claim?.release(new Error("it is left to the next request"));
    return data ? undefined : claim;
  }

  /** Whether the entry was stored. Its lifetime counts from now. */
  async fill(claim: Claim, entry: unknown, tags: string[], lifetime: Lifetime): Promise<boolean> {
    const version = randomUUID();
    const all = [...new Set(tags)];
    const pathTags = all.filter((tag) => tag.startsWith(PATH_TAG));
    try {
      if (this.joined.isInDoubt(claim, all)) return false;
      const data = serialize({ entry, since: claim.since, version, pathTags } satisfies Stored<unknown>);
      const fresh = Math.max(Math.min(lifetime.revalidate, lifetime.expire, YEAR), 0.001);
      const stale = Math.max(Math.min(lifetime.expire - fresh, YEAR), 0);
      this.#uncacheable.delete(claim.key);
      const named = [version, ...all].map((tag) => this.#tag(tag));
      return await claim.fill({ data, tags: named, ttl: fresh * 1000, grace: stale * 1000 });
    } finally {
      claim.release();
    }
  }

  delete(name: string): Promise<void> {
    const key = this.#key(name);
    return this.#invalidate(key, `DEL ${key}`, (server) => this.#send(server, ["DEL", key]));
  }

  /** Deletes by a tag that Next.js does not know. */
  discard(tag: string): Promise<void> {
    return this.#invalidate("", `XTAG DEL ${tag}`, (server) => server.revokeTags("DEL", [this.#tag(tag)]));
  }

  /** @param durations How long the old entries may still be served. Without it, not at all. */
  async revalidate(tags: string[], durations?: { expire?: number }): Promise<void> {
    if (tags.length === 0) return;
    // A stale value is served for its own grace, so a shorter limit can only be kept by deleting.
    const how = durations && (durations.expire ?? YEAR) >= YEAR ? "STALE" : "DEL";
    await this.#invalidate("", `XTAG ${how} ${JSON.stringify(tags)}`, async (server) => {
      const errors = await Promise.all(tags.map((tag) => server.tell(this.#note(tag))));
      await server.revokeTags(
        how,
        tags.map((tag) => this.#tag(tag)),
      );
      // A full server refuses notes, and only those of paths are worth a failed request.
      const error = errors.find((error, index) => error && tags[index]!.startsWith(PATH_TAG));
      if (error) throw error;
    });
  }

  /** Whether an instance has noted a revalidation of one of these since that time. */
  async isRevalidated(subjects: string[], since: number): Promise<boolean> {
    const { server } = await this.#connected();
    const times = await Promise.all(subjects.map((subject) => server.look(this.#noteKey(subject))));
    return times.some((time) => time !== null && Number(time.toString()) >= since);
  }

  /** Whether the server was there to be told. */
  async mark(name: string): Promise<boolean> {
    const [key, { server }] = [this.#key(name), await this.#connected()];
    if (!server.isAway(key)) await server.confirm(["SET", key, "1", "EX", String(2 * YEAR)]);
    return !server.isAway(key);
  }

  /** Gives nothing while the server is away. */
  async isMarked(name: string): Promise<boolean | undefined> {
    const [key, { server }] = [this.#key(name), await this.#connected()];
    const mark = await server.look(key);
    return server.isAway(key) ? undefined : mark !== null;
  }

  async #send(server: Server, command: Command, note?: Command): Promise<void> {
    const [error] = await Promise.all([server.tell(command), note && server.tell(note)]);
    if (error) throw error;
  }

  #invalidate(key: string, name: string, send: (server: Server) => Promise<void>): Promise<void> {
    const done = this.#connected().then(({ server }) => server.insist(key, name, () => send(server)));
    currentRequest().dependOn(done);
    return done;
  }

  #connected(): Promise<Engine> {
    const connect = async (): Promise<Engine> => new Engine(engineOf(await this.open()).server, BYTES);
    return (this.#engine ??= connect().catch((error: unknown) => {
      this.#engine = undefined;
      throw error;
    }));
  }

  /** Sees to it that a claim ends even if no `set` comes. */
  #watch(claim: Claim, request: Request, mayComeLate: boolean): void {
    const giveUp = (): void => claim.release(new Error("Next.js stored no new entry"));
    const responded = (): void => {
      if (!request.claims.has(claim)) return;
      this.#noteUncacheable(claim.key);
      if (mayComeLate) claim.stepAside();
      else giveUp();
    };
    request.claims.add(claim);
    this.joined.watch(claim);
    const timer = setTimeout(giveUp, LONGEST_CLAIM + (this.#lease ?? 0)).unref();
    // A refresh goes on after the response.
    if (!claim.refreshing) request.afterResponse(responded);
    void claim.answered.then(() => {
      clearTimeout(timer);
      request.claims.delete(claim);
    });
  }

  #noteUncacheable(key: string): void {
    this.#uncacheable.delete(key);
    this.#uncacheable.set(key, now() + UNCACHEABLE_FOR);
    const [oldest] = this.#uncacheable.keys();
    if (this.#uncacheable.size > MOST_UNCACHEABLE) this.#uncacheable.delete(oldest!);
  }

  #key(name: string): string {
    // An older V8 cannot read what a newer one has serialized.
    return `${this.#prefix}v8-${parseInt(process.versions.v8)}:${name}`;
  }

  #note(subject: string): Command {
    const seconds = subject.startsWith(PATH_TAG) ? 2 * YEAR : MONTH;
    return ["SET", this.#noteKey(subject), String(now()), "EX", String(seconds)];
  }

  #noteKey(subject: string): string {
    return `${this.#prefix}revalidated:${subject}`;
  }

  #tag(tag: string): string {
    const full = this.#prefix + tag;
    return Buffer.byteLength(full) <= LONGEST_TAG ? full : digest(full);
  }
}
