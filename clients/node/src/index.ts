/** Stampede-proof caching. `createCache` is in `herdless/ioredis` and `herdless/node-redis`. */

export { Cache, type BatchLoader, type Loader } from "./cache.js";
export { HerdlessError, OriginFailedError, UnsupportedError, WaitTimeoutError } from "./errors.js";
export { json, type CacheOptions, type Codec, type LoadOptions, type StrictOptions } from "./options.js";
export { addTags, type Tags } from "./tags.js";
