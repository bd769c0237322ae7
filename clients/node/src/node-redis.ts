/** The cache over node-redis, with one server or a cluster. */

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
  destroy(): void;
  duplicate(overrides: object): unknown;
  on(event: string, listener: () => void): unknown;
}

/** What `createClient` returns. */
export interface NodeRedisClient extends Common {
  readonly options?: Settings;
  sendCommand(args: Argument[], options: object): Promise<unknown>;
}

/** What `createCluster` returns. */
export interface NodeRedisCluster extends Common {
  /** The first releases of version 5 keep it private. */
  readonly _options?: { keyPrefix?: Argument; defaults?: Settings };
  readonly masters?: { client?: Pick<Common, "isOpen" | "destroy"> }[];
  readonly slots: { master: { address: string } }[];
  sendCommand(
    key: Argument | undefined,
    isReadonly: boolean,
    args: Argument[],
    options: object,
  ): Promise<unknown>;
}

type Client = NodeRedisClient | NodeRedisCluster;

const AS_BUFFERS = { typeMapping: { [RESP_TYPES.BLOB_STRING]: Buffer } };

function isCluster(client: Client): client is NodeRedisCluster {
  return "slots" in client;
}

/** `sendCommand` leaves `keyPrefix` to its caller. */
function fullKey(client: Client, key: string): Argument {
  return prefixed((isCluster(client) ? client._options : client.options)?.keyPrefix, key);
}

async function send(client: Client, [name, key, ...rest]: Command): Promise<unknown> {
  const full = fullKey(client, key);
  const args = [name, full, ...rest];
  return isCluster(client)
    ? await client.sendCommand(full, false, args, AS_BUFFERS)
    : await client.sendCommand(args, AS_BUFFERS);
}

async function sendKeyless(client: Client, words: string[]): Promise<unknown> {
  return await (isCluster(client)
    ? client.sendCommand(undefined, false, words, {})
    : client.sendCommand(words, {}));
}

/** Before 6.3, a cluster's `destroy` throws at the first node that has died, and leaves the others open. */
function destroy(client: Client): void {
  const nodes = isCluster(client) ? (client.masters ?? []).map((master) => master.client) : [];
  for (const part of [client, ...nodes]) {
    try {
      if (part?.isOpen) part.destroy();
    } catch {
      // It is closed already.
    }
  }
}

function connect(client: Client, settings: Settings | undefined): WaitConnection {
  const socket = { ...settings?.socket, socketTimeout: undefined, reconnectStrategy: false };
  const overrides = isCluster(client)
    ? { ...(client._options && { defaults: { ...settings, socket } }), minimizeConnections: true }
    : { socket };
  const own = client.duplicate({ ...overrides, clientSideCache: undefined }) as Client;
  // Its failures reach the commands that they concern.
  own.on("error", () => undefined);
  const connected = own.connect();
  const end = (): void => destroy(own);
  return {
    send: (command) => connected.then(() => send(own, command)),
    select: (database) => connected.then(() => sendKeyless(own, ["SELECT", database])),
    close: () => void connected.then(end, end),
  };
}

/** Wraps a node-redis client. Make one cache for each client, and share it. */
export function createCache(client: NodeRedisClient | NodeRedisCluster, options?: CacheOptions): Cache {
  const settings = isCluster(client) ? client._options?.defaults : client.options;
  return new Cache(
    {
      send: (command) => send(client, command),
      sendKeyless: (words) => sendKeyless(client, words),
      isCluster: isCluster(client),
      node: (key) =>
        isCluster(client) ? (client.slots[calculateSlot(fullKey(client, key))]?.master.address ?? "") : "",
      isReplyError: (error) => error instanceof ErrorReply,
      socketTimeout: shortest(settings?.socket?.socketTimeout),
      connect: () => connect(client, settings),
      onEnd: (listener) => client.on(isCluster(client) ? "disconnect" : "end", listener),
    },
    options,
  );
}
