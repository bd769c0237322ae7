import assert from "node:assert/strict";

import { Origin, scenario, settle, TTL } from "./support.ts";

function cancellable() {
  const controller = new AbortController();
  return {
    options: { ...TTL, signal: controller.signal },
    cancel: () => controller.abort(new Error("left")),
  };
}

scenario("a cancelled loader is told, and hands over without a failure", async ({ cache, other }) => {
  const { options, cancel } = cancellable();
  const origin = new Origin().held();
  const first = cache.getOrLoad("k", origin.load, options);
  await origin.called();
  const second = cache.getOrLoad("k", () => "second", TTL);
  await other.seesWaiters("k", 1);
  cancel();
  await assert.rejects(first, /left/);
  assert.deepEqual([await second, origin.calls], ["second", [options.signal]]);
});

scenario("followers outlive the cancelled leader of their wait", async ({ cache, other }) => {
  const { options, cancel } = cancellable();
  const token = await other.lease("k");
  const leader = cache.getOrLoad("k", assert.fail, options);
  await other.seesWaiters("k", 1);
  const follower = cache.getOrLoad("k", () => "follower", TTL);
  await settle();
  cancel();
  await assert.rejects(leader, /left/);
  await other.call("XRELEASE", "k", token);
  assert.equal(await follower, "follower");
});

scenario("a lease granted to an abandoned wait is released", async ({ cache, other }) => {
  const { options, cancel } = cancellable();
  const token = await other.lease("k");
  const call = cache.getOrLoad("k", assert.fail, options);
  await other.seesWaiters("k", 1);
  const released = other.call("XRELEASE", "k", token);
  // Blocks the event loop, so that the grant is on its way when the caller leaves.
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
  cancel();
  await Promise.all([assert.rejects(call, /left/), released]);
  await other.seesNoLease("k");
});

scenario("a lease granted to an abandoned read is released", async ({ cache, other }) => {
  const { options, cancel } = cancellable();
  const call = cache.getOrLoad("k", assert.fail, options);
  cancel();
  await assert.rejects(call, /left/);
  await cache.close();
  await other.lease("k");
});
