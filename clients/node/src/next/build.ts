/** The output of `next build` that this process serves. All use of Next.js's own files and modules is here. */

import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";

/** In seconds. */
export interface CacheControl {
  revalidate: number | false;
  expire: number | undefined;
}

export interface Value {
  kind: string;
  revalidate?: number;
  headers?: Record<string, unknown>;
  html?: string;
  postponed?: string;
}

/** What Next.js gives a handler's constructor. */
export interface Site {
  dev?: boolean;
  serverDistDir?: string;
  _requestHeaders?: Record<string, unknown>;
}

export interface BuiltPage {
  key: string;
  tags: string[];
  cacheControl: CacheControl;
  rendered: number;
}

interface Route {
  initialRevalidateSeconds?: number | false;
  initialExpireSeconds?: number;
  fallbackRevalidate?: number | false;
  fallbackExpire?: number;
}

interface Preview {
  previewModeId: string;
}

interface Manifest {
  routes: Record<string, Route>;
  dynamicRoutes: Record<string, Route>;
  notFoundRoutes: string[];
  preview?: Preview;
}

interface Meta {
  headers?: Record<string, unknown>;
  routeCache?: { key: string };
}

type Files = new (site: Site & Record<string, unknown>) => {
  get(key: string, context: object): Promise<{ value: Value | null } | null>;
};
type Work = { workUnitAsyncStorage: { getStore(): { type: string } | undefined } };
type Lifetimes = new () => { set(route: string, cacheControl: CacheControl): void };

/** Later releases put this before a page's path, and then key its lifetime by the whole. */
const OWNER = /^\/route-cache\/\w+\/\w+\/\$(?=\/)/;
const FILES = [
  ["app", ".html"],
  ["app", ".body"],
  ["pages", ".html"],
] as const;

export function tagsOf(value: Pick<Value, "headers"> | null): string[] {
  const header = value?.headers?.["x-next-cache-tags"];
  return typeof header === "string" ? header.split(",") : [];
}

function readJson<T>(...path: string[]): T {
  return JSON.parse(readFileSync(join(...path), "utf8")) as T;
}

/** `/` is kept as `/index`, and so `/index` as `/index/index`. */
export function routeOf(key: string): string {
  return key.replace(OWNER, "").replace(/^\/index(?=\/|$)/, "") || "/";
}

function scriptsIn(directory: string): string[] {
  return readdirSync(directory, { withFileTypes: true }).flatMap((entry) => {
    const path = join(directory, entry.name);
    if (entry.isDirectory()) return entry.name.endsWith(".segments") ? [] : scriptsIn(path);
    return entry.name.endsWith(".js") ? [path] : [];
  });
}

export class Build {
  /** Differs between any two versions. `BUILD_ID` does not: with a `deploymentId` it is a constant. */
  readonly id: string;
  /** No page of it was rendered before this. */
  readonly began: number;
  readonly #labels: string[];
  readonly #manifest: Manifest;
  readonly #previewId: string;
  readonly #require: <T>(module: string) => T;
  readonly #emptyShells = new Map<string, Promise<Value | undefined>>();

  /** There is none in development. */
  static of({ dev, serverDistDir: directory }: Site): Build | undefined {
    const isBuilt = !dev && directory && existsSync(join(directory, "..", "BUILD_ID"));
    return isBuilt ? new Build(directory) : undefined;
  }

  private constructor(private readonly directory: string) {
    const dist = join(directory, "..");
    const { config } = readJson<{ config: { deploymentId?: string } }>(dist, "required-server-files.json");
    const deployment = process.env.NEXT_DEPLOYMENT_ID || config.deploymentId;
    this.#labels = [readFileSync(join(dist, "BUILD_ID"), "utf8").trim(), ...(deployment ? [deployment] : [])];
    const hash = createHash("sha256").update(JSON.stringify([this.#labels, config]));
    for (const script of scriptsIn(directory).sort()) hash.update(readFileSync(script));
    this.id = hash.digest("base64url").slice(0, 22);
    this.began = statSync(join(dist, "BUILD_ID")).mtimeMs;
    this.#manifest = readJson(dist, "prerender-manifest.json");
    this.#previewId = (
      this.#manifest.preview ?? readJson<Preview>(directory, "preview-props.json")
    ).previewModeId;
    const fromSite = createRequire(join(directory, "site.js"));
    this.#require = <T>(module: string) => fromSite(`next/dist/server/${module}`) as T;
  }

  /** Whether Next.js meant a `"use cache"` key for this build alone. */
  owns(key: string): boolean {
    return this.#labels.some((label) => key.includes(JSON.stringify(label)));
  }

  /** Whether the request is made by `res.revalidate`. Any visitor can send the header, but not its secret. */
  isRevalidation({ _requestHeaders: headers }: Site): boolean {
    return headers?.["x-prerender-revalidate"] === this.#previewId;
  }

  /** Whether the caller's output goes to a visitor alone, though its request may also render something to store. */
  isRenderingDynamically(): boolean {
    const { workUnitAsyncStorage } = this.#require<Work>("app-render/work-unit-async-storage.external");
    return workUnitAsyncStorage.getStore()?.type === "request";
  }

  /** Before 16.4, Next.js ignores the lifetime that a handler gives it, and looks in a table of the process. */
  announce(key: string, cacheControl: CacheControl): void {
    const module = this.#require<{ SharedCacheControls: Lifetimes }>(
      "lib/incremental-cache/shared-cache-controls.external",
    );
    const route = OWNER.test(key) ? key : key.replace(/\/index$/, "") || "/";
    new module.SharedCacheControls().set(route, cacheControl);
  }

  routes(): string[] {
    return [...Object.keys(this.#manifest.routes), ...Object.keys(this.#manifest.dynamicRoutes)];
  }

  /** Whether it may have rendered this key. */
  lists(key: string): boolean {
    return this.#listing(routeOf(key)) !== undefined;
  }

  isNotFound(key: string): boolean {
    return this.#manifest.notFoundRoutes.includes(routeOf(key));
  }

  /** The page that it rendered for this key, if any. */
  pageAt(key: string): BuiltPage | undefined {
    const page = this.page(routeOf(key));
    return page?.key === key ? page : undefined;
  }

  page(route: string): BuiltPage | undefined {
    const listed = this.#listing(route);
    if (!listed) return undefined;
    const path = route === "/" ? "/index" : route.replace(/^(?=\/index(\/|$))/, "/index");
    for (const [router, suffix] of FILES) {
      const base = join(this.directory, router, path);
      const file = statSync(base + suffix, { throwIfNoEntry: false });
      if (!file) continue;
      const meta = existsSync(`${base}.meta`) ? readJson<Meta>(`${base}.meta`) : {};
      const cacheControl = {
        revalidate: listed.initialRevalidateSeconds ?? listed.fallbackRevalidate ?? false,
        expire: listed.initialExpireSeconds ?? listed.fallbackExpire,
      };
      return { key: meta.routeCache?.key ?? path, tags: tagsOf(meta), cacheControl, rendered: file.mtimeMs };
    }
    return undefined;
  }

  /** What it rendered for this key. A 404 of `getStaticProps` is `null`. */
  async read(site: Site, key: string, context: object): Promise<Value | null | undefined> {
    if (this.isNotFound(key)) return null;
    const files = this.#require<{ default: Files }>("lib/incremental-cache/file-system-cache");
    return (await new files.default({ ...site, flushToDisk: false }).get(key, context))?.value;
  }

  /**
   * The fallback shell of a page that reads its params outside any `Suspense`.
   *
   * It is empty, which Next.js allows in a build but not in a running site. So it is never rendered again.
   */
  emptyShell(site: Site, key: string, context: object): Promise<Value | undefined> {
    const stripped = (shell?: Value | null): Value | undefined => {
      if (shell?.html !== "" || !shell.postponed) return undefined;
      // It reads `length:state`, then the values that were cached during the build. Those may be outdated.
      const end = shell.postponed.indexOf(":") + 1 + parseInt(shell.postponed);
      return { ...shell, postponed: `${shell.postponed.slice(0, end)}null` };
    };
    if (!this.#emptyShells.has(key)) this.#emptyShells.set(key, this.read(site, key, context).then(stripped));
    return this.#emptyShells.get(key)!;
  }

  #listing(route: string): Route | undefined {
    const { routes, dynamicRoutes } = this.#manifest;
    // A locale's fallback is listed without the locale.
    return routes[route] ?? dynamicRoutes[route] ?? dynamicRoutes[route.replace(/^\/[^/]+/, "")];
  }
}
