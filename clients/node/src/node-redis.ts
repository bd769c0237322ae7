/** The cache over node-redis, with one server, Sentinel or a cluster. */

import { errorMonitor } from "node:events";

import calculateSlot from "cluster-key-slot";
import { ErrorReply, RESP_TYPES } from "redis";

import { Cache } from "./cache.js";
import { prefixed, shortest, type Command, type WaitConnection } from "./link.js";
import type { CacheOptions } from "./options.js";

export * from "./index.js";

type Argument = string | Buffer;

interface Settings {
  keyPrefix?: Argument;
  socket?: { socketTimeout?: number };
}

// node-redis's own types take five parameters that differ with every option, so these name what is used.
interface Common {
  readonly isOpen: boolean;
  connect(): Promise<unknown>;
  destroy(): unknown;
  on(event: string | symbol, listener: () => void): unknown;
}

/** What `createClient` returns. */
export interface NodeRedisClient extends Common {
  readonly isReady: boolean;
  readonly options?: Settings;
  duplicate(overrides: object): unknown;
  sendCommand(args: Argument[], options: object): Promise<unknown>;
}

/** What `createCluster` returns. */
export interface NodeRedisCluster extends Common {
  /** The first releases of version 5 keep it private. */
  readonly _options?: { keyPrefix?: Argument; defaults?: Settings };
  readonly masters?: { client?: Pick<Common, "isOpen" | "destroy"> }[];
  readonly slots: { master: { address: string } }[];
  duplicate(overrides: object): unknown;
  sendCommand(
    key: Argument | undefined,
    isReadonly: boolean,
    args: Argument[],
    options: object,
  ): Promise<unknown>;
}

/** What `createSentinel` returns. */
export interface NodeRedisSentinel extends Common {
  readonly _keyPrefix?: Argument;
  getMasterNode(): unknown;
  /** The first releases of version 5 have none. */
  duplicate?(overrides: object): unknown;
  sendCommand(isReadonly: boolean, args: Argument[], options: object): Promise<unknown>;
}

type Client = NodeRedisClient | NodeRedisCluster | NodeRedisSentinel;

const AS_BUFFERS = { typeMapping: { [RESP_TYPES.BLOB_STRING]: Buffer } };

function isCluster(client: Client): client is NodeRedisCluster {
  return "slots" in client;
}

function isSentinel(client: Client): client is NodeRedisSentinel {
  return "getMasterNode" in client;
}

function settingsOf(client: Client): Settings | undefined {
  if (isSentinel(client)) return undefined;
  return isCluster(client) ? client._options?.defaults : client.options;
}

/** `sendCommand` leaves `keyPrefix` to its caller. */
function fullKey(client: Client, key: string): Argument {
  if (isSentinel(client)) return prefixed(client._keyPrefix, key);
  return prefixed((isCluster(client) ? client._options : client.options)?.keyPrefix, key);
}

async function toPrimary(
  client: Client,
  args: Argument[],
  options: object,
  key?: Argument,
): Promise<unknown> {
  if (isCluster(client)) return await client.sendCommand(key, false, args, options);
  if (isSentinel(client)) return await client.sendCommand(false, args, options);
  return await client.sendCommand(args, options);
}

function send(client: Client, [name, key, ...rest]: Command): Promise<unknown> {
  const full = fullKey(client, key);
  return toPrimary(client, [name, full, ...rest], AS_BUFFERS, full);
}

function sendKeyless(client: Client, words: string[]): Promise<unknown> {
  return toPrimary(client, words, {});
}

/** Before 6.3, a cluster's `destroy` throws at the first node that has died, and leaves the others open. */
function destroy(client: Client): void {
  const nodes = isCluster(client) ? (client.masters ?? []).map((master) => master.client) : [];
  for (const part of [client, ...nodes]) {
    try {
      // A Sentinel client's gives a promise.
      if (part?.isOpen) Promise.resolve(part.destroy()).catch(() => undefined);
    } catch {
      // It is closed already.
    }
  }
}

/** The settings for one connection that never resends and never reconnects. */
function forWaits(client: Client): object {
  if (isSentinel(client)) {
    return { maxCommandRediscovers: 0, masterPoolSize: 1, replicaPoolSize: 0, scanInterval: 0 };
  }
  const settings = settingsOf(client);
  const socket = { ...settings?.socket, socketTimeout: undefined, reconnectStrategy: false };
  return isCluster(client)
    ? { ...(client._options && { defaults: { ...settings, socket } }), minimizeConnections: true }
    : { socket };
}

function connect(client: Client): WaitConnection {
  const own = client.duplicate!({ ...forWaits(client), clientSideCache: undefined }) as Client;
  // Its failures reach the commands that they concern.
  own.on("error", () => undefined);
  const connected = own.connect();
  const end = (): void => destroy(own);
  return {
    send: (command) => connected.then(() => send(own, command)),
    sendKeyless: (words) => connected.then(() => sendKeyless(own, words)),
    select: (database) => connected.then(() => sendKeyless(own, ["SELECT", database])),
    close: () => void connected.then(end, end),
  };
}

/** Wraps a node-redis client. Make one cache for each client, and share it. */
export function createCache(
  client: NodeRedisClient | NodeRedisCluster | NodeRedisSentinel,
  options?: CacheOptions,
): Cache {
  return new Cache(
    {
      send: (command) => send(client, command),
      sendKeyless: (words) => sendKeyless(client, words),
      isCluster: isCluster(client),
      node: (key) =>
        isCluster(client) ? (client.slots[calculateSlot(fullKey(client, key))]?.master.address ?? "") : "",
      isReplyError: (error) => error instanceof ErrorReply,
      socketTimeout: shortest(settingsOf(client)?.socket?.socketTimeout),
      connect: () => connect(client),
      watch(connected, failed) {
        if (isCluster(client) || isSentinel(client)) return;
        if (client.isReady) connected();
        client.on("connect", connected);
        // Unlike a listener for errors, this leaves an unhandled one unhandled.
        client.on(errorMonitor, () => client.isReady || failed());
      },
      onEnd: (listener) => client.on(isCluster(client) ? "disconnect" : "end", listener),
    },
    client.duplicate ? options : { ...options, waitConnections: 0 },
  );
}
