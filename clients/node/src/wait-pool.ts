import type { Link, WaitConnection } from "./link.js";

/** Bounds the connections that waits run on. Each carries one wait at a time. */
export class WaitPool {
  readonly #idle: WaitConnection[] = [];
  readonly #open = new Set<WaitConnection>();

  constructor(
    private readonly link: Link,
    private readonly size: number,
  ) {}

  /** A connection, unless all are busy. */
  take(): WaitConnection | undefined {
    if (this.#idle.length > 0 || this.#open.size >= this.size) return this.#idle.pop();
    const connection = this.link.connect();
    this.#open.add(connection);
    return connection;
  }

  keep(connection: WaitConnection): void {
    if (this.#open.has(connection)) this.#idle.push(connection);
  }

  discard(connection: WaitConnection): void {
    if (this.#open.delete(connection)) connection.close();
  }

  close(): void {
    this.#idle.length = 0;
    for (const connection of this.#open) this.discard(connection);
  }
}
