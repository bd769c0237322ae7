/** The HTTP request that a handler is called for. Next.js does not say, nor when a render has come to nothing. */

import { AsyncLocalStorage } from "node:async_hooks";
import { subscribe } from "node:diagnostics_channel";
import type { ServerResponse } from "node:http";

import type { Claim } from "./claim.js";

/** Next.js stores some entries just after the response that they are part of. */
const LINGER = 200;

export class Request {
  /** Its claims that are still open. */
  readonly claims = new Set<Claim>();
  /** Whether it has called `res.revalidate`, under which Next.js loads data without asking the cache. */
  revalidates = false;

  constructor(private readonly response?: ServerResponse) {}

  /**
   * Keeps the response from ending before an invalidation has, and from succeeding if that fails.
   * Next.js would answer a route handler's request at once, and only log the failure.
   */
  dependOn(invalidation: Promise<void>): void {
    const { response } = this;
    if (!response || response.writableEnded) return;
    const end = response.end.bind(response) as (...rest: unknown[]) => ServerResponse;
    const fail = (rest: unknown[]): void => {
      if (response.statusCode >= 400) end(...rest);
      else if (response.headersSent) response.destroy();
      else {
        for (const name of response.getHeaderNames()) response.removeHeader(name);
        response.writeHead(500, "Internal Server Error");
        end();
      }
    };
    response.end = (...rest: unknown[]) => {
      void invalidation.then(
        () => end(...rest),
        () => fail(rest),
      );
      return response;
    };
  }

  /** Leaves its renders to the next request that wants them. */
  stepAside(): void {
    for (const claim of this.claims) claim.stepAside();
    this.claims.clear();
  }

  /** Calls `listener` once the whole response is out. A client that leaves does not stop the render. */
  afterResponse(listener: () => void): void {
    this.response?.once("finish", () => setTimeout(listener, LINGER).unref());
  }
}

const requests = new AsyncLocalStorage<Request>();

subscribe("http.server.request.start", (message) => {
  const { response } = message as { response: ServerResponse };
  // One listener for each entry that the request renders.
  response.setMaxListeners(0);
  requests.enterWith(new Request(response));
});

/** Stands for the requests that began before this module was loaded. */
export const UNKNOWN_REQUEST = new Request();

export function currentRequest(): Request {
  return requests.getStore() ?? UNKNOWN_REQUEST;
}
