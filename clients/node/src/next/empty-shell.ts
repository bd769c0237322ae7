/**
 * The fallback shell of a page that reads its params outside any `Suspense`.
 *
 * It is empty, which Next.js allows in a build but not in a running site. So it alone is read from the build.
 */

import { createRequire } from "node:module";
import { join } from "node:path";

export interface Shell {
  kind: string;
  html?: string;
  postponed?: string;
}

type BuildFiles = new (site: object) => {
  get(key: string, context: object): Promise<{ value: Shell | null } | null>;
};

export async function emptyShell(
  site: { serverDistDir: string },
  key: string,
  context: object,
): Promise<Shell | undefined> {
  const fromSite = createRequire(join(site.serverDistDir, "site.js"));
  const files = fromSite("next/dist/server/lib/incremental-cache/file-system-cache") as {
    default: BuildFiles;
  };
  const built = new files.default({ ...site, flushToDisk: false, maxMemoryCacheSize: 0 });
  const shell = (await built.get(key, context))?.value;
  if (shell?.html !== "" || !shell.postponed) return undefined;
  // It reads `length:state`, then the values that were cached during the build. Those may be outdated.
  const end = shell.postponed.indexOf(":") + 1 + parseInt(shell.postponed);
  return { ...shell, postponed: `${shell.postponed.slice(0, end)}null` };
}
