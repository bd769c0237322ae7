/** Errors that are answers. */

import assert from "node:assert/strict";

import { until } from "./servers.ts";
import { herd, Origin, scenario, settle, TTL } from "./support.ts";

scenario("each caller gets its own answer, and nothing backs off", async ({ cache, other }) => {
  const options = { ...TTL, answers: [RangeError, URIError] };
  const [first, others] = [new Origin(new RangeError()).held(), new Origin(new URIError()).held()];
  const leader = herd(1, () => cache.getOrLoad("k", first.load, options));
  await first.called();
  const calls = herd(10, () => cache.getOrLoad("k", others.load, options));
  await other.seesWaiters("k", 1);
  await settle();
  first.release();
  // All at once, not each behind the other.
  await others.called(10);
  others.release();
  assert.deepEqual([await leader, await calls], [["RangeError"], Array(10).fill("URIError")]);
  assert.equal(await other.inspect("k", "failures"), 0);

  // In a refresh, an answer ends the stale value.
  await cache.getOrLoad("stale", () => "old", { ...TTL, grace: 600_000 });
  await cache.markStale("stale");
  assert.equal(await cache.getOrLoad("stale", first.load, { ...TTL, answers: () => true }), "old");
  await until(async () => (await other.call("XINSPECT", "stale")).includes("miss"));
});
