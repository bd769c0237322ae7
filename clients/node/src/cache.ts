import { Engine, type Load } from "./engine.js";
import { isUnknown } from "./errors.js";
import { Fetch } from "./fetch.js";
import type { Command, Link } from "./link.js";
import { json, milliseconds, Plan, words } from "./options.js";
import type { CacheOptions, LoadOptions, StrictOptions } from "./options.js";
import { Server } from "./server.js";
import { checkedTags, type Tags } from "./tags.js";

/** Loads one value. `null` or `undefined` is cached as "not found", and read back as `null`. */
export type Loader<T> = (signal: AbortSignal | undefined) => T | Promise<T>;

/** Loads the given keys. One that it leaves out is cached as "not found". */
export type BatchLoader<T> = (
  keys: string[],
  signal: AbortSignal | undefined,
) => ReadonlyMap<string, T> | Promise<ReadonlyMap<string, T>>;

type Loaded<T> = T extends undefined ? null : T;

function distinct(keys: Iterable<string>): string[] {
  if (typeof keys === "string") throw new TypeError("keys must be a collection of strings, not one string");
  const unique = [...new Set(keys)];
  for (const key of unique) {
    if (typeof key !== "string") throw new TypeError(`a key must be a string, not a ${typeof key}`);
  }
  return unique;
}

/** For the framework handlers in this package. */
export let engineOf: (cache: Cache) => Engine;

/** Protects loaders from stampedes. Made by `createCache`. */
export class Cache {
  readonly #engine: Engine;

  static {
    engineOf = (cache) => cache.#engine;
  }

  constructor(link: Link, options: CacheOptions = {}) {
    this.#engine = new Engine(new Server(link, options), options.codec ?? json);
  }

  /**
   * The cached value, or else the loader's.
   *
   * Shortly before the expiry, and for `grace` after it, the loader runs in the background.
   * Rejects with the loader's error, `OriginFailedError`, `WaitTimeoutError` or the signal's reason.
   */
  async getOrLoad<T>(key: string, loader: Loader<T>, options: LoadOptions): Promise<Loaded<T>> {
    return await this.#one(key, loader, new Plan(options, false));
  }

  /** Like `getOrLoad`, but never gives a stale value and never loads in the background. */
  async getOrLoadStrict<T>(key: string, loader: Loader<T>, options: StrictOptions): Promise<Loaded<T>> {
    return await this.#one(key, loader, new Plan(options, true));
  }

  /** Every key's value. The loader gets the keys that are this call's to load, maybe in several parts. */
  async getOrLoadMany<T>(
    keys: Iterable<string>,
    loader: BatchLoader<T>,
    options: LoadOptions,
  ): Promise<Map<string, NonNullable<T> | null>> {
    const load: Load = async (wanted, caller) => {
      const values = await loader(wanted, caller?.signal);
      if (!(values instanceof Map)) throw new TypeError("a batch loader must return a Map");
      return values;
    };
    return (await this.#many(keys, load, new Plan(options, false))) as Map<string, NonNullable<T> | null>;
  }

  /** Deletes the keys and voids their running loads. Rejects if the server cannot be told. */
  async invalidate(keys: string | Iterable<string>): Promise<void> {
    await this.#revoke(keys, (key) => ["DEL", key]);
  }

  /** Expires the keys now. They are served while they reload, for `grace` or else their own. */
  async markStale(keys: string | Iterable<string>, { grace }: { grace?: number } = {}): Promise<void> {
    const window = words("GRACE", grace, (ms) => milliseconds("grace", ms, 0));
    await this.#revoke(keys, (key) => ["XSTALE", key, ...window]);
  }

  /** `invalidate` for every value, and every running load, that has one of the tags. */
  async invalidateTags(tags: Tags): Promise<void> {
    await this.#engine.server.revokeTags("DEL", checkedTags(tags));
  }

  /** `markStale` for every value, and every running load, that has one of the tags. */
  async markTagsStale(tags: Tags): Promise<void> {
    await this.#engine.server.revokeTags("STALE", checkedTags(tags));
  }

  /** Waits for background refreshes and closes the wait connections. The client stays open. */
  close(): Promise<void> {
    return this.#engine.server.close();
  }

  async #one<T>(key: string, loader: Loader<T>, plan: Plan): Promise<Loaded<T>> {
    const values = await this.#many(
      [key],
      async (_, caller) => new Map([[key, await loader(caller?.signal)]]),
      plan,
    );
    return values.get(key) as Loaded<T>;
  }

  async #many(keys: Iterable<string>, load: Load, plan: Plan): Promise<Map<string, unknown>> {
    const wanted = distinct(keys);
    const found = await new Fetch(this.#engine, load, plan).run(wanted);
    // Each caller decodes for itself, so none shares an object, and a miss gives what a hit would.
    const decode = (data?: Buffer | null): unknown => (data ? this.#engine.codec.decode(data) : null);
    return new Map(wanted.map((key) => [key, decode(found.get(key)?.data)]));
  }

  async #revoke(keys: string | Iterable<string>, command: (key: string) => Command): Promise<void> {
    const { server } = this.#engine;
    const revoked = distinct(typeof keys === "string" ? [keys] : keys).map(async (key) => {
      server.forgetLoads(key);
      const error = await server.tell(command(key));
      // Where nothing can be stale, it is deleted.
      return isUnknown(error) ? await server.tell(["DEL", key]) : error;
    });
    const error = (await Promise.all(revoked)).find(Boolean);
    if (error) throw error;
  }
}
