/** One of several processes: reads a batch twenty times over, and counts its loads in the server. */

import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

import { herd, open, TTL } from "./support.ts";

const [kind, port, ...keys] = process.argv.slice(2);
const { cache, client, end } = await open(kind, Number(port), { responseTimeout: 30_000 });

async function load(wanted: string[]) {
  await Promise.all(wanted.map((key) => client.incr(`loads:${key}`)));
  return await sleep(200, new Map(wanted.map((key) => [key, process.pid])));
}

process.send?.("ready");
await once(process, "message");
const pages = await herd(20, async () => Object.fromEntries(await cache.getOrLoadMany(keys, load, TTL)));
await end();
process.send?.(pages, () => process.disconnect());
