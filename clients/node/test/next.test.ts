/** The handlers for Next.js, called as Next.js calls them. */

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";

import type { Cache } from "herdless";
import { createHandlers } from "herdless/next";

import { HOST, until } from "./servers.ts";
import { scenario } from "./support.ts";

/** Says whether an entry was cached, and stores it if not. */
async function render(cache: Cache, tags: string[]) {
  const handler = new (createHandlers(() => cache).cacheHandler)({});
  const found = await handler.get("key", { kind: "FETCH", tags });
  if (!found) await handler.set("key", { kind: "FETCH", revalidate: 600 }, { tags });
  return found !== null;
}

scenario("an entry goes with any of its tags, or is not stored", async ({ cache, other }) => {
  const tags = Array.from({ length: 10_001 }, (_, number) => String(number));
  const some = tags.slice(0, 200);
  assert.deepEqual([await render(cache, some), await render(cache, some)], [false, true]);
  await other.call("XTAG", "DEL", "next:199");
  assert.equal(await render(cache, some), false);
  assert.deepEqual([await render(cache, tags), await render(cache, tags)], [false, false]);
});

scenario(
  "a revalidation that is refused fails its request, and is repeated",
  async ({ cache, other }) => {
    const { useCacheHandler } = createHandlers(() => cache);
    const site = createServer((request, response) => {
      useCacheHandler.updateTags(["t"]).catch(() => undefined);
      if (request.url === "/streamed") response.write("done");
      else response.statusCode = 204;
      response.end();
    });
    await once(site.listen(0, HOST), "listening");
    const post = (path: string) =>
      fetch(`http://${HOST}:${(site.address() as { port: number }).port}${path}`);
    try {
      assert.equal((await post("/")).status, 204);
      await render(cache, ["t"]);
      await other.call("CONFIG", "SET", "min-replicas-to-write", 1);
      assert.equal((await post("/")).status, 500);
      await assert.rejects(post("/streamed").then((response) => response.text()));
      const entries = async () => (await other.redis.keys("next:v8-*")).length;
      assert.equal(await entries(), 1);
      await other.call("CONFIG", "SET", "min-replicas-to-write", 0);
      await until(async () => (await entries()) === 0);
    } finally {
      site.close();
      site.closeAllConnections();
    }
  },
  ["ioredis", "node-redis"],
);
