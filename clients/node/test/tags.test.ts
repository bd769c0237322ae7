/** Tags: given, added and passed up. */

import assert from "node:assert/strict";

import { addTags, type Cache } from "herdless";

import { until } from "./servers.ts";
import { Origin, scenario, TTL } from "./support.ts";

const GRACE = { ...TTL, grace: 600_000 };

/** A page that is made of a part, which has one tag up front and one from its loader. */
function page(cache: Cache, key: string, origin = new Origin()) {
  const part = () => (addTags("added"), origin.load());
  return cache.getOrLoad(key, () => cache.getOrLoad("part", part, { ...GRACE, tags: ["given"] }), GRACE);
}

scenario("tags pass up from a load, a hit and a wait", async ({ cache, other }) => {
  const present = (...keys: string[]) => Promise.all(keys.map((key) => other.redis.exists(key)));
  for (const tag of ["given", "added"]) {
    assert.deepEqual([await page(cache, "loaded", new Origin(tag)), await page(cache, "hit")], [tag, tag]);
    await cache.invalidateTags("other");
    assert.deepEqual(await present("hit"), [1]);
    await cache.invalidateTags(["other", tag]);
    assert.deepEqual(await present("part", "loaded", "hit"), [0, 0, 0]);
  }
  const token = await other.lease("part");
  const pages = Promise.all([page(cache, "a"), page(cache, "b")]);
  await other.seesWaiters("part", 1);
  await other.call("XSET", "part", '"theirs"', "TOKEN", token, "TAGS", 1, "t");
  assert.deepEqual(await pages, ["theirs", "theirs"]);
  await cache.invalidateTags("t");
  assert.deepEqual(await present("a", "b"), [0, 0]);
});

scenario("neither a load nor a refresh slips past its tag", async ({ cache, other }) => {
  const old = new Origin("old").held();
  const before = page(cache, "page", old);
  await old.called();
  await cache.invalidateTags("added");
  const after = page(cache, "page");
  await other.seesWaiters("page", 1);
  old.release();
  assert.deepEqual([await before, await after], ["old", "new"]);

  await cache.markTagsStale("added");
  assert.equal(await page(cache, "page", new Origin("newer")), "new");
  await until(() => other.redis.get("page"));
  assert.equal(await other.redis.get("page"), '"newer"');
});

scenario("a batch tags its keys apart, within the limits", async ({ cache, other }) => {
  await cache.getOrLoadMany(["a", "b"], (keys) => (addTags("only a", "a"), new Origin().loadMany(keys)), TTL);
  await cache.invalidateTags("only a");
  assert.deepEqual([await other.redis.exists("a"), await other.redis.exists("b")], [0, 1]);

  const many = Array.from({ length: 10_001 }, (_, number) => String(number));
  assert.equal(await cache.getOrLoad("k", () => (addTags(many), "served"), TTL), "served");
  assert.equal(await other.redis.exists("k"), 0);
  await other.seesNoLease("k");
  await assert.rejects(cache.invalidateTags("é".repeat(129)), /256 bytes/);
});
