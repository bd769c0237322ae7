import { handlers } from "#next-handlers";

export default handlers.cacheHandler;
