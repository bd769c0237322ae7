// It runs on the edge runtime, into which Next.js bundles the cache handlers.

import { NextResponse } from "next/server";

export const config = { matcher: "/file" };

export function middleware() {
  return NextResponse.next({ headers: { "x-runtime": process.env.NEXT_RUNTIME } });
}
