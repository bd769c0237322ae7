/**
 * Within a process, Next.js gives a running `"use cache"` call to every request that makes the same call.
 * So a render that was claimed after a revalidation can contain a value that began to load before it.
 */

import type { Claim } from "./claim.js";

/** A value that was handed to renders, though it may be outdated. */
export interface Unstored {
  began: number;
  tags: string[];
}

export class Joined {
  /** For each open claim, the tags of the unstored values that it may have joined. */
  readonly #doubts = new Map<Claim, string[][]>();
  readonly #storing = new Set<Promise<void>>();

  watch(claim: Claim): void {
    this.#doubts.set(claim, []);
    void claim.answered.then(() => this.#doubts.delete(claim));
  }

  /** Runs `store`, which is given the earlier ones that are still running. */
  track(store: (earlier: Promise<unknown>) => Promise<Unstored | undefined>): Promise<void> {
    const storing = store(this.settled()).then((unstored) => {
      if (!unstored) return;
      // A claim from before the value began is fenced by its own token.
      for (const [claim, doubts] of this.#doubts)
        if (claim.since > unstored.began) doubts.push(unstored.tags);
    });
    this.#storing.add(storing);
    return storing.finally(() => this.#storing.delete(storing));
  }

  settled(): Promise<unknown> {
    return Promise.allSettled([...this.#storing]);
  }

  /** A render has the tags of every value in it. */
  isInDoubt(claim: Claim, tags: string[]): boolean {
    return this.#doubts.get(claim)?.some((inner) => inner.every((tag) => tags.includes(tag))) ?? false;
  }
}
