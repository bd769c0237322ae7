/** The handler for `cacheHandlers`: functions and components with `"use cache"`. */

import { buffer } from "node:stream/consumers";

import { now, type Claim } from "./claim.js";
import { currentRequest } from "./requests.js";
import { digest, type Store } from "./store.js";

/** Times are in ms, and durations in seconds. */
interface Entry<Value = ReadableStream<Uint8Array>> {
  value: Value;
  tags: string[];
  stale: number;
  timestamp: number;
  expire: number;
  revalidate: number;
}

export interface UseCacheHandler {
  get(key: string, softTags: string[]): Promise<Entry | undefined>;
  set(key: string, pending: Promise<Entry>): Promise<void>;
  refreshTags(): Promise<void>;
  getExpiration(tags: string[]): Promise<number>;
  updateTags(tags: string[], durations?: { expire?: number }): Promise<void>;
  /** Next.js 15's `updateTags`. */
  expireTags(...tags: string[]): Promise<void>;
}

function streamOf(data: Uint8Array): ReadableStream<Uint8Array> {
  return new ReadableStream({
    start(controller) {
      controller.enqueue(new Uint8Array(data));
      controller.close();
    },
  });
}

export function useCacheHandler(store: Store): UseCacheHandler {
  const nameOf = (key: string): string =>
    `use:${digest(store.build?.owns(key) ? store.build.id + key : key)}`;
  const open = new Map<string, { claim: Claim; softTags: string[] }>();
  return {
    async get(key, softTags) {
      const { entry, claim } = await store.get<Entry<Buffer>>(nameOf(key), softTags);
      if (claim) {
        open.set(key, { claim, softTags });
        void claim.answered.then(() => open.get(key)?.claim === claim && open.delete(key));
      }
      if (!entry) return undefined;
      // Next.js refreshes whatever looks stale, so it must look so to the claim's holder alone.
      const age = (now() - entry.timestamp) / 1000;
      const revalidate = claim ? -1 : Math.max(entry.revalidate, Math.ceil(age) + 1);
      return { ...entry, revalidate, value: streamOf(entry.value) };
    },

    async set(key, pending) {
      const held = open.get(key);
      const { revalidates } = currentRequest();
      // Next.js reports a failure to the request.
      const failed = (error: unknown): undefined => void held?.claim.release(error);
      const rendered = await pending.catch(failed);
      if (!rendered) return;
      await store.joined.track(async (earlier) => {
        const value = await buffer(rendered.value).catch(failed);
        if (!value) return undefined;
        const { tags, timestamp, revalidate, expire } = rendered;
        const unstored = { began: timestamp, tags };
        // A render without a claim is not stored: it may be older than a revalidation.
        if (!held || timestamp < held.claim.since) {
          // But what `res.revalidate` has loaded anew must not be read again.
          if (revalidates) await store.delete(nameOf(key));
          return unstored;
        }
        if (revalidate === 0 || expire === 0) return void held.claim.release();
        await earlier;
        const age = (now() - timestamp) / 1000;
        const lifetime = { revalidate: revalidate - age, expire: expire - age };
        const stored = await store.fill(
          held.claim,
          { ...rendered, value },
          [...tags, ...held.softTags],
          lifetime,
        );
        return stored ? undefined : unstored;
      });
    },

    refreshTags: () => Promise.resolve(),
    // This has Next.js leave the soft tags to `get`.
    getExpiration: () => Promise.resolve(Infinity),
    updateTags: (tags, durations) => store.revalidate(tags, durations),
    expireTags: (...tags) => store.revalidate(tags),
  };
}
