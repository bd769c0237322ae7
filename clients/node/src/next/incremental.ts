/** The handler for `cacheHandler`: pages, route handlers, `fetch` and `unstable_cache`. */

import { readFileSync } from "node:fs";
import { join } from "node:path";

import { now } from "./claim.js";
import { emptyShell, type Shell } from "./empty-shell.js";
import { currentRequest, UNKNOWN_REQUEST } from "./requests.js";
import { digest, type Found, type Store } from "./store.js";

interface CacheControl {
  revalidate: number | false;
  expire: number | undefined;
}

interface Value {
  kind: string;
  revalidate?: number;
  headers?: Record<string, unknown>;
}

interface Entry {
  value: Value | null;
  cacheControl?: CacheControl;
}

interface GetContext {
  kind: string;
  revalidate?: number | false;
  tags?: string[];
  softTags?: string[];
  isRoutePPREnabled?: boolean;
  isFallback?: boolean;
}

interface SetContext {
  tags?: string[];
  cacheControl?: CacheControl;
}

interface IncrementalHandler {
  get(key: string, context: GetContext): Promise<(Entry & { lastModified: number }) | null>;
  set(key: string, value: Value | null, context: SetContext): Promise<void>;
  revalidateTag(tags: string | string[], durations?: { expire?: number }): Promise<void>;
  resetRequestCache(): void;
}

export type IncrementalHandlerClass = new (context: {
  dev?: boolean;
  serverDistDir?: string;
}) => IncrementalHandler;

/** What a `get` leaves for its `set`. */
type Read = Found<Entry> & { name: string; tags: string[] };

const TAGS_HEADER = "x-next-cache-tags";

/** Next.js refreshes whatever looks stale, so it must look so to the claim's holder alone. */
function dated(entry: Entry, refresh: boolean): Entry & { lastModified: number } {
  if (!refresh) return { ...entry, lastModified: now() };
  if (entry.value?.kind === "FETCH") return { ...entry, lastModified: Number.MIN_SAFE_INTEGER };
  // Past its `expire`, the request would wait for the render.
  const expire = entry.cacheControl?.expire;
  const cacheControl = { revalidate: 1, expire: expire && Math.max(expire, 3) };
  return { ...entry, cacheControl, lastModified: now() - 1001 };
}

export function incrementalHandler(store: Store): IncrementalHandlerClass {
  let build: string | undefined;
  const shells = new Map<string, Promise<Shell | undefined>>();

  const reads = new WeakMap<object, Map<string, Read>>();

  /** Next.js makes one or more for each request. */
  return class implements IncrementalHandler {
    constructor(private readonly site: { dev?: boolean; serverDistDir?: string }) {}

    async get(key: string, context: GetContext): Promise<(Entry & { lastModified: number }) | null> {
      const { serverDistDir } = this.site;
      if (context.isFallback && context.isRoutePPREnabled && serverDistDir) {
        if (!shells.has(key)) shells.set(key, emptyShell({ ...this.site, serverDistDir }, key, context));
        const value = await shells.get(key);
        if (value) return dated({ value, cacheControl: { revalidate: false, expire: undefined } }, false);
      }
      const { tags = [], softTags = [] } = context;
      // One fetch may be made with other tags or another lifetime elsewhere. A page names its build's files.
      const name =
        context.kind === "FETCH"
          ? `fetch:${digest(JSON.stringify([key, context.revalidate, tags.toSorted()]))}`
          : `page:${this.#build()}:${key}`;
      const found = await store.get<Entry>(name, softTags, context.isRoutePPREnabled);
      const claim = found.claim ?? this.#reads.get(key)?.claim;
      this.#reads.set(key, { entry: found.entry, claim, name, tags: [...tags, ...softTags] });
      return found.entry ? dated(found.entry, found.claim !== undefined) : null;
    }

    async set(key: string, value: Value | null, { tags = [], cacheControl }: SetContext): Promise<void> {
      const read = this.#reads.get(key);
      this.#reads.delete(key);
      if (!read?.claim) {
        // A render without a claim may be older than a revalidation, so it is not stored. But one that
        // replaces a fresh page is `res.revalidate`, after which the old page must go.
        if (read?.entry && value?.kind !== "FETCH") await store.delete(read.name);
        return;
      }
      const header = value?.headers?.[TAGS_HEADER];
      const all = [...read.tags, ...tags, ...(typeof header === "string" ? header.split(",") : [])];
      const revalidate = cacheControl?.revalidate ?? value?.revalidate ?? false;
      if (revalidate === 0) return read.claim.release();
      await store.joined.settled();
      await store.fill(read.claim, { value, cacheControl }, all, {
        revalidate: revalidate === false ? Infinity : revalidate,
        expire: cacheControl?.expire ?? Infinity,
      });
    }

    revalidateTag(tags: string | string[], durations?: { expire?: number }): Promise<void> {
      return store.revalidate([tags].flat(), durations);
    }

    resetRequestCache(): void {}

    get #reads(): Map<string, Read> {
      const owner = currentRequest() === UNKNOWN_REQUEST ? this : currentRequest();
      if (!reads.has(owner)) reads.set(owner, new Map());
      return reads.get(owner)!;
    }

    #build(): string {
      const { dev, serverDistDir } = this.site;
      if (dev || !serverDistDir || process.env.NEXT_PHASE === "phase-production-build") return "unbuilt";
      return (build ??= readFileSync(join(serverDistDir, "..", "BUILD_ID"), "utf8").trim());
    }
  };
}
