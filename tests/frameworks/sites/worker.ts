/** What the Node sites share. crowd.py describes how a site is driven. */

import { connect } from "node:net";
import { createInterface } from "node:readline";

export const URL = process.argv[2];
export const [PORT, WORKERS, TTL] = process.argv.slice(3, 6).map(Number);

type Handler = (kind: string, id: string, load: () => Promise<string>) => Promise<string>;

export async function work(handle: Handler) {
  const crowd = connect(PORT, "127.0.0.1");
  const lines = createInterface(crowd)[Symbol.asyncIterator]();
  const ask = async (line: string) => {
    crowd.write(`${line}\n`);
    return (await lines.next()).value;
  };
  const load = async () => (await ask("?")) || Promise.reject(new Error("the origin failed"));
  for (let job = (await lines.next()).value; job;) {
    const [kind, id] = job.split(" ");
    job = await ask(await handle(kind, id, load).catch(String));
  }
}
