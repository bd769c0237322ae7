import type { TestContext } from "node:test";

import { Redis } from "ioredis";

import { HOST, startServers } from "../../clients/node/test/servers.ts";

export { HOST, until } from "../../clients/node/test/servers.ts";

/** One server, or a cluster of three, for the length of a test. */
export async function serversFor(t: TestContext, cluster = false) {
  const servers = await startServers(cluster);
  t.after(() => Promise.all(servers.map((server) => server.stop())));
  return servers;
}

export function ioredisFor(t: TestContext, port: number, options = {}) {
  const client = new Redis(port, HOST, options);
  // The server may stop first. A command that fails still rejects.
  client.on("error", () => {});
  t.after(() => client.disconnect());
  return client;
}
