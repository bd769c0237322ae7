/**
 * Next.js bundles the handlers into middleware and edge routes, which cannot load a Redis client, so they get
 * these. Its server gives such code the cache of the Node.js runtime.
 */

const nothing = (): Promise<undefined> => Promise.resolve(undefined);

export const handlers = {
  cacheHandler: class {
    get = nothing;
    set = nothing;
    resetRequestCache = nothing;
    revalidateTag = (): Promise<void> =>
      Promise.reject(new Error("herdless is out of the edge runtime's reach"));
  },
  // The other handler sends revalidations too.
  useCacheHandler: {
    get: nothing,
    set: nothing,
    refreshTags: nothing,
    getExpiration: (): Promise<number> => Promise.resolve(0),
    updateTags: nothing,
    expireTags: nothing,
  },
};
