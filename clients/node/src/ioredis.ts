/** The cache over ioredis, with one server, Sentinel or a cluster. */

import { Command as IoredisCommand, type Cluster, type Redis } from "ioredis";

import { Cache } from "./cache.js";
import { prefixed, shortest, type Command, type WaitConnection } from "./link.js";
import type { CacheOptions } from "./options.js";

export * from "./index.js";

/** ioredis finds keys in a table of Redis's commands, so it neither prefixes nor routes herdless's. */
class KeyFirst extends IoredisCommand {
  constructor(client: Redis | Cluster, [name, key, ...rest]: Command) {
    super(name.toLowerCase(), [prefixed(client.options.keyPrefix, key), ...rest]);
  }

  override getKeys(): (string | Buffer)[] {
    return [this.args[0] as string | Buffer];
  }
}

function isCluster(client: Redis | Cluster): client is Cluster {
  return client.isCluster;
}

async function send(client: Redis | Cluster, command: Command): Promise<unknown> {
  return await client.sendCommand(new KeyFirst(client, command));
}

function connect(client: Redis | Cluster): WaitConnection {
  const patient = { commandTimeout: undefined, socketTimeout: undefined };
  const queued = { enableOfflineQueue: true, lazyConnect: true };
  const own = isCluster(client)
    ? client.duplicate([], {
        ...queued,
        clusterRetryStrategy: () => null,
        retryDelayOnFailover: 0,
        retryDelayOnClusterDown: 0,
        redisOptions: { ...client.options.redisOptions, ...patient },
      })
    : client.duplicate({
        ...queued,
        ...patient,
        retryStrategy: () => null,
        reconnectOnError: null,
        sentinelRetryStrategy: () => null,
        failoverDetector: false,
      });
  // Its failures reach the commands that they concern.
  own.on("error", () => undefined);
  return {
    send: (command) => send(own, command),
    sendKeyless: (words) => own.call(...words),
    select: (database) => own.select(database),
    close: () => own.disconnect(),
  };
}

/** Wraps an ioredis client. Make one cache for each client, and share it. */
export function createCache(client: Redis | Cluster, options?: CacheOptions): Cache {
  const settings = isCluster(client) ? client.options.redisOptions : client.options;
  const slot = (key: string): number => new KeyFirst(client, ["EXISTS", key]).getSlot();
  return new Cache(
    {
      send: (command) => send(client, command),
      sendKeyless: (words) => client.call(...words),
      isCluster: client.isCluster,
      node: (key) => (isCluster(client) ? (client.slots[slot(key)]?.[0] ?? "") : ""),
      isReplyError: (error) => error.name === "ReplyError",
      socketTimeout: shortest(settings?.commandTimeout, settings?.socketTimeout),
      connect: () => connect(client),
      watch(connected, failed) {
        if (isCluster(client)) return;
        if (client.status === "connect" || client.status === "ready") connected();
        client.on("connect", connected).on("close", failed);
      },
      onEnd: (listener) => client.on("end", listener),
    },
    options,
  );
}
