/** The handler for `cacheHandler`: pages, route handlers, `fetch` and `unstable_cache`. */

import { Build, tagsOf, type CacheControl, type Site, type Value } from "./build.js";
import { isBuilding } from "./building.js";
import { now } from "./claim.js";
import { pageName, Prebuilt, type Placeholder } from "./prebuilt.js";
import { currentRequest, UNKNOWN_REQUEST, type Request } from "./requests.js";
import { digest, lifetimeOf, type Found, type Store } from "./store.js";

interface Entry {
  value: Value | null;
  cacheControl?: CacheControl | undefined;
}

type Dated = Entry & { lastModified: number };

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
  get(key: string, context: GetContext): Promise<Dated | null>;
  set(key: string, value: Value | null, context: SetContext): Promise<void>;
  revalidateTag(tags: string | string[], durations?: { expire?: number }): Promise<void>;
  resetRequestCache(): void;
}

export type IncrementalHandlerClass = new (site: Site) => IncrementalHandler;

/** What a `get` leaves for its `set`. */
interface Read extends Found<Entry> {
  name: string;
  tags: string[];
  /** Whether the entry's value is from the build. */
  built?: boolean;
}

const FOR_EVER: CacheControl = { revalidate: false, expire: undefined };

/** All entries of one `fetch` or `unstable_cache` have it. */
function dataTag(key: string): string {
  return `data:${key}`;
}

/** Next.js refreshes whatever looks stale, so it must look so to the claim's holder alone. */
function dated({ value, cacheControl }: Entry, refresh: boolean): Dated {
  if (!refresh) return { value, cacheControl, lastModified: now() };
  if (value?.kind === "FETCH") return { value, lastModified: Number.MIN_SAFE_INTEGER };
  const revalidate = cacheControl?.revalidate || 1;
  // Past its `expire`, the request would wait for the render.
  const expire = cacheControl?.expire && Math.max(cacheControl.expire, revalidate + 2);
  return { value, cacheControl: { revalidate, expire }, lastModified: now() - revalidate * 1000 - 1 };
}

export function incrementalHandler(store: Store): IncrementalHandlerClass {
  let prebuilt: Prebuilt | undefined;
  const reads = new WeakMap<Request, Map<string, Read>>();

  /** Next.js makes one or more for each request. */
  return class implements IncrementalHandler {
    constructor(private readonly site: Site) {
      if (store.build || isBuilding()) return;
      store.build = Build.of(site);
      prebuilt = store.build && new Prebuilt(store, store.build);
      void prebuilt?.begin();
    }

    get(key: string, context: GetContext): Promise<Dated | null> {
      return context.kind === "FETCH" ? this.#getData(key, context) : this.#getPage(key, context);
    }

    async set(key: string, value: Value | null, { tags = [], cacheControl }: SetContext): Promise<void> {
      const read = this.#reads.get(key);
      this.#reads.delete(key);
      const isData = value?.kind === "FETCH";
      // After a failed render, Next.js stores the old value again, for a short time.
      const isRetained = value !== null && value === read?.entry?.value;
      if (!isData && !isRetained) prebuilt?.replaced(key);
      if (!read?.claim) {
        // A render without a claim may be older than a revalidation, so it is not stored. But what
        // `res.revalidate` has loaded anew must not be read again.
        if (!currentRequest().revalidates || isRetained) return;
        if (isData) await store.discard(dataTag(key));
        else if (read) await store.delete(read.name);
        return;
      }
      const lifetime = lifetimeOf(
        cacheControl ?? { revalidate: value?.revalidate ?? false, expire: undefined },
      );
      if (lifetime.revalidate === 0) return read.claim.release();
      const entry: Entry | Placeholder =
        isRetained && read.built ? { built: true, cacheControl } : { value, cacheControl };
      await store.joined.settled();
      await store.fill(read.claim, entry, [...read.tags, ...tags, ...tagsOf(value)], lifetime);
    }

    revalidateTag(tags: string | string[], durations?: { expire?: number }): Promise<void> {
      return store.revalidate([tags].flat(), durations);
    }

    resetRequestCache(): void {}

    async #getData(key: string, { revalidate, tags = [], softTags = [] }: GetContext): Promise<Dated | null> {
      // One fetch may be made with other tags or another lifetime elsewhere.
      const name = `data:${digest(JSON.stringify([key, revalidate, tags.toSorted()]))}`;
      const found = await store.get<Entry>(name, softTags);
      this.#note(key, { ...found, name, tags: [dataTag(key), ...tags, ...softTags] });
      return found.entry ? dated(found.entry, found.claim !== undefined) : null;
    }

    async #getPage(key: string, context: GetContext): Promise<Dated | null> {
      const { build } = store;
      const { isFallback, isRoutePPREnabled } = context;
      const shell = isFallback && isRoutePPREnabled && (await build?.emptyShell(this.site, key, context));
      if (shell) return dated({ value: shell, cacheControl: FOR_EVER }, false);
      // With `fallback: true`, the page is rendered for the browser's next request.
      if (isFallback && context.kind === "PAGES") currentRequest().stepAside();
      await prebuilt?.enter(key);
      const name = pageName(build, key);
      const onDemand = !isFallback && build?.isRevalidation(this.site);
      if (onDemand) currentRequest().revalidates = true;
      const found: Found<Entry | Placeholder> = onDemand
        ? await store.getToReplace(name, key)
        : await store.get(name, [], isRoutePPREnabled || build?.lists(key));
      if (found.entry && !("built" in found.entry)) prebuilt?.replaced(key);
      const stored = found.entry ?? (await prebuilt?.standIn(key));
      const built = stored && "built" in stored;
      const value = built ? await build?.read(this.site, key, context) : stored?.value;
      const entry = value === undefined ? undefined : { value, cacheControl: stored?.cacheControl };
      this.#note(key, { entry, claim: found.claim, name, tags: [], built });
      if (!entry) return null;
      const page = dated(entry, found.claim !== undefined);
      if (page.cacheControl) build?.announce(key, page.cacheControl);
      return page;
    }

    #note(key: string, read: Read): void {
      const [noted, claim] = [this.#reads, read.claim ?? this.#reads.get(key)?.claim];
      // Unknown requests share their notes, which no response ends.
      if (!claim && currentRequest() === UNKNOWN_REQUEST) return;
      noted.set(key, { ...read, claim });
      void read.claim?.answered.then(() => noted.get(key)?.claim === claim && noted.delete(key));
    }

    get #reads(): Map<string, Read> {
      const request = currentRequest();
      if (!reads.has(request)) reads.set(request, new Map());
      return reads.get(request)!;
    }
  };
}
