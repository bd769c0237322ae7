/** Runs each test over every client, and plays the other processes. */

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import type { Cache, CacheOptions } from "herdless";
import { createCache as overIoredis } from "herdless/ioredis";
import { createCache as overNodeRedis } from "herdless/node-redis";
import Redis from "ioredis";
import { createClient, createCluster } from "redis";

import { HOST, startServers, until, type Server } from "./servers.ts";

// The oldest ioredis has no named exports.
const { Cluster } = Redis;

export const TTL = { ttl: 600_000 };
export const CLIENTS = ["ioredis", "node-redis", "ioredis cluster", "node-redis cluster"];

export function ioredis(cluster: boolean, port: number, settings = {}) {
  const client = cluster
    ? new Cluster([{ host: HOST, port }], { redisOptions: settings })
    : new Redis(port, HOST, settings);
  client.on("error", () => {});
  return client;
}

export async function open(kind: string, port: number, options: CacheOptions = {}, settings = {}) {
  const cluster = kind.endsWith("cluster");
  if (kind.startsWith("ioredis")) {
    const client = ioredis(cluster, port, settings);
    await client.exists("ready");
    const cache = overIoredis(client, options);
    return { cache, client, end: () => cache.close().finally(() => client.disconnect()) };
  }
  const url = `redis://${HOST}:${port}`;
  const client = cluster
    ? createCluster({ rootNodes: [{ url }], ...settings })
    : createClient({ url, ...settings });
  client.on("error", () => {});
  await client.connect();
  const cache = overNodeRedis(client, options);
  return { cache, client, end: () => cache.close().finally(() => client.destroy()) };
}

/** Another process, using the raw commands. */
export class Other {
  constructor(readonly redis: ReturnType<typeof ioredis>) {}

  call(name: string, ...args: (string | number)[]) {
    return this.redis.call(name, ...args) as Promise<string[]>;
  }

  async lease(key: string) {
    const [, hint, , token] = await this.call("LEASE", key);
    assert.equal(hint, "refresh");
    return token;
  }

  fill(key: string, token: string, json: string) {
    return this.call("XSET", key, json, "TOKEN", token, "EX", 600);
  }

  async inspect(key: string, field: string) {
    const fields = await this.call("XINSPECT", key);
    return Number(fields[fields.indexOf(field) + 1]);
  }

  seesWaiters(key: string, count: number) {
    return until(async () => (await this.inspect(key, "waiters")) === count);
  }

  seesNoLease(key: string) {
    return until(async () => (await this.inspect(key, "lease-ms")) <= 0);
  }
}

interface Scene {
  kind: string;
  servers: Server[];
  cache: Cache;
  other: Other;
  reported: Error[];
  open(options?: CacheOptions, settings?: object): ReturnType<typeof open>;
}

/** A test on servers of its own. Leases outlast its patience, so that a lapse never hides a missing release. */
export function scenario(name: string, body: (scene: Scene) => Promise<void>, kinds = CLIENTS) {
  describe(name, { concurrency: true }, () => {
    for (const kind of kinds) {
      test(kind, { timeout: 90_000 }, async () => {
        const servers = await startServers(kind.endsWith("cluster"), "--lease-time", "300000");
        const other = new Other(ioredis(servers.length > 1, servers[0].port));
        const reported: Error[] = [];
        const ends: (() => Promise<void>)[] = [];
        const openHere: Scene["open"] = async (options, settings) => {
          const onError = (error: Error) => reported.push(error);
          const opened = await open(kind, servers[0].port, { onError, ...options }, settings);
          ends.push(opened.end);
          return opened;
        };
        try {
          await body({ kind, servers, other, reported, open: openHere, cache: (await openHere()).cache });
        } finally {
          other.redis.disconnect();
          await Promise.race([Promise.all(ends.map((end) => end())), sleep(10_000, 0, { ref: false })]);
          await Promise.all(servers.map((server) => server.stop()));
        }
      });
    }
  });
}

/** A loader that counts its calls. A held one answers after `release`. */
export class Origin {
  calls: unknown[] = [];
  release = () => {};
  #gate?: Promise<void>;

  constructor(public value: unknown = "new") {}

  held() {
    this.#gate = new Promise((resolve) => (this.release = resolve));
    return this;
  }

  load = async (argument?: unknown) => {
    const { value } = this;
    this.calls.push(argument);
    await this.#gate;
    if (value instanceof Error) throw value;
    return value;
  };

  loadMany = async (keys: string[]) => {
    const value = await this.load(keys);
    return new Map(keys.map((key) => [key, `${value} ${key}`]));
  };

  called(times = 1) {
    return until(() => this.calls.length >= times);
  }
}

/** Time for calls to get as far as they can. Too little makes a test weaker, but cannot fail it. */
export const settle = () => sleep(150);

export const herd = <T>(size: number, call: () => Promise<T>) =>
  Promise.all(Array.from({ length: size }, () => call().catch((error: Error) => error.name)));
