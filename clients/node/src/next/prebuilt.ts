/**
 * The pages that the build rendered. Each gets an entry without content, which stands for the build's files
 * until it is revalidated like any other.
 */

import { routeOf, type Build, type BuiltPage, type CacheControl } from "./build.js";
import { now } from "./claim.js";
import { lifetimeOf, PATH_TAG, type Store } from "./store.js";

const BATCH = 50;

export interface Placeholder {
  built: true;
  cacheControl: CacheControl | undefined;
}

/** A page names its build's files. */
export function pageName(build: Build | undefined, key: string): string {
  return `page:${build?.id ?? "unbuilt"}:${key}`;
}

function warn(error: unknown): void {
  process.emitWarning(`cannot enter the build's pages: ${String(error)}`);
}

export class Prebuilt {
  #begun: Promise<void> | undefined;
  #toEnter = new Set<string>();
  #isEntered = false;
  /** The keys whose built page this process knows to have been replaced. */
  readonly #replaced = new Set<string>();

  constructor(
    private readonly store: Store,
    private readonly build: Build,
  ) {}

  /** Begins to make the entries, unless an instance has. A second time would bring revalidated pages back. */
  begin(): Promise<void> {
    return (this.#begun ??= this.store.isMarked(this.#mark).then((isMarked) => {
      if (isMarked === false) this.#enterAll().catch(warn);
      else this.#end(isMarked === true);
    }, warn));
  }

  /** Makes this key's entry out of turn, since a large site's take many seconds. */
  async enter(key: string): Promise<void> {
    await this.begin();
    await this.#enter(routeOf(key));
  }

  /**
   * What to serve as stale for a page without an entry, which may have been evicted or lost in an outage.
   * Some pages cannot be rendered outside the build.
   */
  async standIn(key: string): Promise<Placeholder | undefined> {
    if (!this.build.lists(key)) return undefined;
    // A server that has lost its keys learns again that they were entered.
    if (this.#isEntered) this.store.mark(this.#mark).catch(() => undefined);
    // Otherwise Next.js would store the build's 404 as fresh.
    if (this.build.isNotFound(key)) return { built: true, cacheControl: undefined };
    const page = this.#replaced.has(key) ? undefined : this.build.pageAt(key);
    // Other programs revalidate tags and leave no note, so a tagged page must be taken for revalidated.
    if (!page?.tags.every((tag) => tag.startsWith(PATH_TAG))) return undefined;
    const { cacheControl, rendered } = page;
    const isOver =
      lifetimeOf(cacheControl, now() - rendered).expire <= 0 || (await this.#isRevalidated(page));
    return isOver ? undefined : { built: true, cacheControl };
  }

  replaced(key: string): void {
    if (this.build.lists(key)) this.#replaced.add(key);
  }

  get #mark(): string {
    return `entered:${this.build.id}`;
  }

  async #enterAll(): Promise<void> {
    const routes = this.build.routes();
    this.#toEnter = new Set(routes);
    while (routes.length > 0) await Promise.all(routes.splice(0, BATCH).map((route) => this.#enter(route)));
    this.#end(await this.store.mark(this.#mark));
  }

  #end(isEntered: boolean): void {
    this.#isEntered = isEntered;
    // The server is away, so a later request tries again.
    if (!isEntered) this.#begun = undefined;
  }

  async #enter(route: string): Promise<void> {
    const page = this.#toEnter.delete(route) && this.build.page(route);
    if (!page) return;
    const { key, tags, cacheControl, rendered } = page;
    const claim = await this.store.claimIfMissing(pageName(this.build, key));
    if (!claim) return;
    // The version that ran during the build may have revalidated it.
    if (await this.#isRevalidated(page)) return claim.release();
    const entry: Placeholder = { built: true, cacheControl };
    await this.store.fill(claim, entry, tags, lifetimeOf(cacheControl, now() - rendered));
  }

  #isRevalidated({ key, tags }: BuiltPage): Promise<boolean> {
    return this.store.isRevalidated([key, ...tags], this.build.began);
  }
}
