/** The handlers that `withHerdless` names. */

import ioredis from "ioredis";

import { createCache } from "../ioredis.js";
import { createHandlers } from "./index.js";

export const handlers = createHandlers(
  () => {
    // Only later versions of ioredis export the class by name.
    const client = new ioredis.default(process.env.HERDLESS_URL ?? "redis://127.0.0.1:6379");
    // The cache reports an outage once, where ioredis would at each attempt.
    client.on("error", () => undefined);
    return createCache(client);
  },
  { prefix: process.env.HERDLESS_PREFIX },
);
