/** Waiting, with limits. */

export const TIMED_OUT = Symbol("timed out");

/** Node runs a timer with a longer delay at once. */
const LONGEST_TIMER = 2 ** 31 - 1;

/** Settles as `work` does, unless `ms` pass or `signal` aborts first. `work` itself goes on. */
export async function within<T>(
  work: Promise<T>,
  ms: number,
  signal?: AbortSignal,
): Promise<T | typeof TIMED_OUT> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<typeof TIMED_OUT>((resolve) => {
    // After a stall of the event loop, timers run before the replies that arrived in time are read.
    timer = setTimeout(() => setImmediate(resolve, TIMED_OUT), Math.min(Math.max(ms, 0), LONGEST_TIMER));
  });
  try {
    return await unlessAborted(Promise.race([work, late]), signal);
  } finally {
    clearTimeout(timer);
  }
}

/** Settles as `work` does, or rejects with the signal's reason. `work` itself goes on. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (signal === undefined) return work;
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason as Error);
    signal.addEventListener("abort", abort, { once: true });
    void work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
    if (signal.aborted) abort();
  });
}

export async function pause(ms: number, signal: AbortSignal | undefined): Promise<void> {
  if (ms > 0) await within(new Promise(() => undefined), ms, signal);
}
