/**
 * Work on one key that the callers in a process share.
 *
 * An invalidation can come from any process at any moment, so sharing rests on order alone: a value
 * is good for the callers that arrived before it was asked for or began to load. The others ask again.
 */

let moments = 0;

/** A number above every earlier one. */
export function moment(): number {
  return ++moments;
}

export interface Value {
  data: Buffer | null;
  tags: string[];
}

/**
 * `begun` is the moment just before the request or the load that produced `value`.
 * After "bypass" there is nothing to share, so each caller loads for itself.
 */
export type Outcome = { value: Value; begun: number } | { error: unknown } | "bypass" | undefined;

export class Flight {
  readonly opened = performance.now();
  readonly landed: Promise<Outcome>;
  #resolve!: (outcome: Outcome) => void;

  /** @param close Admits no more callers. */
  constructor(readonly close: () => void) {
    this.landed = new Promise((resolve) => (this.#resolve = resolve));
  }

  /** Wakes the callers. With no outcome they ask again, and one of them takes over. */
  land(outcome?: Outcome): void {
    this.close();
    this.#resolve(outcome);
  }
}

export class Flights {
  readonly #open = new Map<string, Flight>();

  /** The open flight of this name, and whether the caller opened it and so must land it. */
  join(name: string): { flight: Flight; leads: boolean } {
    const open = this.#open.get(name);
    if (open) return { flight: open, leads: false };
    const flight: Flight = new Flight(() => {
      if (this.#open.get(name) === flight) this.#open.delete(name);
    });
    this.#open.set(name, flight);
    return { flight, leads: true };
  }

  isOpen(name: string, flight: Flight | undefined): boolean {
    return this.#open.get(name) === flight;
  }

  /** Closes one flight, or all. */
  close(name?: string): void {
    if (name === undefined) this.#open.clear();
    else this.#open.delete(name);
  }
}
