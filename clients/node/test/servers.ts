/** herdless processes that end with the test that started them. */

import assert from "node:assert/strict";
import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const BINARY = resolve(
  process.env.HERDLESS_BIN ?? join(import.meta.dirname, "../../../target/debug/herdless"),
);
export const HOST = "127.0.0.1";
let handedOut = process.pid * 613;

export async function until(condition: () => unknown) {
  const deadline = performance.now() + 30_000;
  while (!(await condition())) {
    assert.ok(performance.now() < deadline, `gave up waiting until ${condition}`);
    await sleep(5);
  }
}

/** Below the ephemeral range, so that no outgoing connection takes it before the server does. */
async function freePort() {
  for (;;) {
    const port = 10_000 + (handedOut++ % 22_000);
    const probe = createServer().listen(port, HOST);
    if (await once(probe, "listening").catch(() => false)) {
      await once(probe.close(), "close");
      return port;
    }
  }
}

export class Server {
  process!: ChildProcess;

  constructor(
    readonly port: number,
    readonly flags: string[],
    readonly program = BINARY,
    readonly files: Record<string, string> = {},
  ) {}

  async start() {
    const cwd = mkdtempSync(join(tmpdir(), "herdless-"));
    for (const [name, text] of Object.entries(this.files)) writeFileSync(join(cwd, name), text);
    const flags = [...this.flags, "--port", String(this.port)];
    const child = (this.process = spawn(this.program, flags, { cwd, stdio: "ignore" }));
    const kill = () => child.kill("SIGKILL");
    process.on("exit", kill);
    child.on("exit", () => {
      process.off("exit", kill);
      rmSync(cwd, { recursive: true });
    });
    await until(async () => {
      assert.equal(child.exitCode, null, "the server ended at its start");
      const socket = connect(this.port, HOST);
      return await once(socket, "connect").then(
        () => socket.destroy(),
        () => false,
      );
    });
    return this;
  }

  async stop() {
    if (this.process.kill("SIGKILL")) await once(this.process, "exit");
  }
}

/** One server, or a cluster of three. */
export async function startServers(cluster: boolean, ...flags: string[]) {
  const ports = cluster ? [await freePort(), await freePort(), await freePort()] : [await freePort()];
  // Slots are dealt out in the order of the ports.
  ports.sort((a, b) => a - b);
  flags.push("--threads", "2");
  if (cluster) flags.push("--cluster-nodes", ports.map((port) => `${HOST}:${port}`).join(","));
  return await Promise.all(ports.map((port) => new Server(port, flags).start()));
}

/** Redis or Valkey. */
export async function startOtherServer(program: string) {
  return await new Server(await freePort(), ["--bind", HOST], program).start();
}

/** A Sentinel that fails over only when it is told to. */
export async function startSentinel(name: string, primary: Server) {
  const settings = `sentinel monitor ${name} ${HOST} ${primary.port} 1
    sentinel down-after-milliseconds ${name} 600000`;
  const flags = ["sentinel.conf", "--sentinel", "--bind", HOST];
  return await new Server(await freePort(), flags, "redis-server", { "sentinel.conf": settings }).start();
}
