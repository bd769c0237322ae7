import { handlers } from "./defaults.js";

export default handlers.useCacheHandler;
