/** The base of this library's errors. */
export class HerdlessError extends Error {
  override name = "HerdlessError";
}

/** Another caller's load of `key` has just failed. Loads resume in `retryAfter` ms. */
export class OriginFailedError extends HerdlessError {
  override name = "OriginFailedError";

  constructor(
    readonly key: string,
    readonly retryAfter: number,
    options?: ErrorOptions,
  ) {
    super(`loading ${JSON.stringify(key)} has just failed; retry in ${retryAfter} ms`, options);
  }
}

/** Another caller's load of `key` did not finish within `timeout` ms. */
export class WaitTimeoutError extends HerdlessError {
  override name = "WaitTimeoutError";

  constructor(
    readonly key: string,
    readonly timeout: number,
  ) {
    super(`waited ${timeout} ms for another caller to load ${JSON.stringify(key)}`);
  }
}

/** Tags were used with a server that has none, such as Redis or Valkey. */
export class UnsupportedError extends HerdlessError {
  override name = "UnsupportedError";

  constructor() {
    super("this server has no tags; they need a herdless server");
  }
}

/** Whether the server lacks a command. */
export function isUnknown(error: Error | undefined): boolean {
  return error !== undefined && error.message.startsWith("ERR unknown command");
}

export function asError(thrown: unknown): Error {
  return thrown instanceof Error ? thrown : new Error(String(thrown), { cause: thrown });
}
