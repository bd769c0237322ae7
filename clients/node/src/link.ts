/** What the cache needs from a Redis client. */

/** Every command here has one key, which comes first and has no prefix yet. */
export type Command = readonly [name: string, key: string, ...rest: (string | Buffer)[]];

/** A connection of the library's own, which never resends and never reconnects. */
export interface WaitConnection {
  send(command: Command): Promise<unknown>;
  sendKeyless?(words: [string, ...string[]]): Promise<unknown>;
  select?(database: string): Promise<unknown>;
  close(): void;
}

export interface Link {
  /** Sends on the application's client, and gives strings back as Buffers. */
  send(command: Command): Promise<unknown>;
  /** Sends a command that has no key, to any node. Without it, there are no tags and `SELECT` goes unnoticed. */
  sendKeyless?(words: [string, ...string[]]): Promise<unknown>;
  isCluster?: boolean;
  /** Names the server that holds `key`. */
  node(key: string): string;
  /** Whether the server itself sent this error. */
  isReplyError(error: Error): boolean;
  /** The client's own limit on a reply, if it has one. */
  socketTimeout: number | undefined;
  /** Opens a connection with the client's settings. */
  connect(): WaitConnection;
  /**
   * Calls `connected` when the client has a connection, and `failed` when that ends or cannot be had. A
   * cluster's client has no use for it, since it looks for another node.
   */
  watch?(connected: () => void, failed: () => void): void;
  /** Calls `listener` when the application closes its client. */
  onEnd(listener: () => void): void;
}

export function prefixed(prefix: string | Buffer | undefined, key: string): string | Buffer {
  return Buffer.isBuffer(prefix) ? Buffer.concat([prefix, Buffer.from(key)]) : (prefix ?? "") + key;
}

/** The shortest of the limits that are set. */
export function shortest(...limits: (number | undefined)[]): number | undefined {
  const set = limits.filter((limit): limit is number => limit !== undefined && limit > 0);
  return set.length > 0 ? Math.min(...set) : undefined;
}
