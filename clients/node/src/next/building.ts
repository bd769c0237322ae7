/** `next build` needs no server, and must not feed the running site. Its pages share their data in memory. */

import { now, type Claim, type Fill, type Reading } from "./claim.js";

/** As much as Next.js's own cache keeps. */
const MOST_BYTES = 50 * 1024 * 1024;

const entries = new Map<string, { data: Buffer; until: number }>();
let bytes = 0;

export function isBuilding(): boolean {
  return process.env.NEXT_PHASE === "phase-production-build";
}

function keep(key: string, { data, ttl }: Fill): void {
  bytes += data.length;
  if (bytes > MOST_BYTES) {
    entries.clear();
    bytes = data.length;
  }
  entries.set(key, { data, until: now() + ttl });
}

export function readInBuild(key: string): Reading {
  const entry = entries.get(key);
  if (entry && now() < entry.until) return { data: entry.data };
  let release!: () => void;
  const claim: Claim = {
    key,
    // Nothing is revalidated during a build.
    since: 0,
    refreshing: false,
    answered: new Promise((resolve) => (release = () => resolve())),
    fill(fill) {
      keep(key, fill);
      return Promise.resolve(true);
    },
    release,
    stepAside: release,
  };
  return { claim };
}
