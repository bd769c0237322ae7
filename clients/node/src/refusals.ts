import { HerdlessError } from "./errors.js";
import type { Link } from "./link.js";

/** Both clients queue commands while they try to connect. Once a try has failed, no caller should wait for that. */
export class Refusals {
  readonly #waiting = new Set<() => void>();
  #state: "connected" | "connecting" | "refused" = "connecting";

  constructor(link: Link) {
    link.watch?.(
      () => (this.#state = "connected"),
      () => {
        // A connection that ends says nothing yet: the next may succeed, as after a take-over.
        this.#state = this.#state === "connected" ? "connecting" : "refused";
        if (this.#state === "refused") for (const refuse of this.#waiting) refuse();
      },
    );
  }

  /** Settles as `reply` does, unless the server takes no connection. The command stays queued. */
  unlessRefused<T>(reply: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const refuse = (): void => {
        this.#waiting.delete(refuse);
        reject(new HerdlessError("cannot connect to the server"));
      };
      this.#waiting.add(refuse);
      void reply.then(resolve, reject).finally(() => this.#waiting.delete(refuse));
      if (this.#state === "refused") refuse();
    });
  }
}
