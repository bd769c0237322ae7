// Each way to cache a product's name.

import { unstable_cache, unstable_cacheTag } from "next/cache";

import { load } from "./catalog.js";

async function used(id) {
  "use cache";
  unstable_cacheTag(`product:${id}`);
  return await load(id);
}

export const sources = {
  fetch: (id) => load(id, { cache: "force-cache", next: { tags: [`product:${id}`] } }),
  // Its key has the function's source, which only a bound one has the same in each bundle.
  unstable: (id) => unstable_cache(load.bind(null), [], { tags: [`product:${id}`] })(id),
  use: used,
};
