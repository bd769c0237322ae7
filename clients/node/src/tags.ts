/** The tags that a running load collects, from its loader and from the cached loads inside it. */

import { AsyncLocalStorage } from "node:async_hooks";

export const LONGEST_TAG = 256;

/** One tag, or several. */
export type Tags = string | Iterable<string>;

export function checkedTags(tags: Tags): string[] {
  const unique = [...new Set(typeof tags === "string" ? [tags] : tags)];
  for (const tag of unique) {
    if (typeof tag !== "string") throw new TypeError(`a tag must be a string, not a ${typeof tag}`);
    const bytes = Buffer.byteLength(tag);
    if (bytes > LONGEST_TAG) {
      throw new RangeError(`a tag may have ${LONGEST_TAG} bytes, and ${tag.slice(0, 40)}... has ${bytes}`);
    }
  }
  return unique;
}

const scopes = new AsyncLocalStorage<Scope>();

/** One run of a loader. */
export class Scope {
  readonly #tags = new Map<string | undefined, Set<string>>();
  #running = true;

  constructor(private readonly outer: Scope | undefined) {}

  /** Timers and callbacks that a loader set up keep its context, though the load has ended. */
  static current(): Scope | undefined {
    let scope = scopes.getStore();
    while (scope && !scope.#running) scope = scope.outer;
    return scope;
  }

  async run<T>(load: () => Promise<T>): Promise<T> {
    try {
      return await scopes.run(this, load);
    } finally {
      this.#running = false;
    }
  }

  add(tags: readonly string[], key?: string): void {
    if (tags.length === 0) return;
    const known = this.#tags.get(key) ?? new Set();
    this.#tags.set(key, known);
    for (const tag of tags) known.add(tag);
    this.outer?.add(tags);
  }

  tagsOf(key: string): string[] {
    return [...new Set([...(this.#tags.get(undefined) ?? []), ...(this.#tags.get(key) ?? [])])];
  }
}

/**
 * Tags the value that is being loaded, and those that it is part of. Outside a load it does nothing.
 *
 * In a batch loader the tags go to every key of the batch, or only to `key`.
 */
export function addTags(tags: Tags, key?: string): void {
  const added = checkedTags(tags);
  Scope.current()?.add(added, key);
}
