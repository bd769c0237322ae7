/** Cache handlers for Next.js. */

import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";

import type { Cache } from "../cache.js";
import { incrementalHandler, type IncrementalHandlerClass } from "./incremental.js";
import { Store, type HandlerOptions } from "./store.js";
import { useCacheHandler, type UseCacheHandler } from "./use-cache.js";

export type { HandlerOptions };

interface Config {
  cacheHandler?: string | undefined;
  cacheHandlers?: Record<string, string | undefined>;
}

function isNext15(): boolean {
  const require = createRequire(import.meta.url);
  // A linked package does not see the site's modules.
  const paths = [fileURLToPath(new URL(".", import.meta.url)), process.cwd()];
  return (require(require.resolve("next/package.json", { paths })) as { version: string }).version.startsWith(
    "15.",
  );
}

/** Points a Next.js configuration at the server in `HERDLESS_URL`, through ioredis. */
export function withHerdless<T extends object>(config: T): T & Config {
  const path = (file: string): string => fileURLToPath(new URL(file, import.meta.url));
  const useCache = path("./default-use-cache.js");
  const withHandlers = (options: Config = {}): Config => ({
    ...options,
    cacheHandlers: { default: useCache, remote: useCache, ...options.cacheHandlers },
  });
  const { experimental } = config as { experimental?: Config };
  return {
    ...config,
    ...(isNext15() ? { experimental: withHandlers(experimental) } : withHandlers(config)),
    cacheHandler: path("./default-incremental.js"),
  };
}

/**
 * The handlers over a cache of your own, which is opened at its first use.
 *
 * Each must be the default export of a file that the configuration names.
 */
export function createHandlers(
  open: () => Cache | Promise<Cache>,
  options: HandlerOptions = {},
): { cacheHandler: IncrementalHandlerClass; useCacheHandler: UseCacheHandler } {
  const store = new Store(open, options);
  return { cacheHandler: incrementalHandler(store), useCacheHandler: useCacheHandler(store) };
}
