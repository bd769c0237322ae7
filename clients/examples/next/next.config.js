import { withHerdless } from "herdless/next";

export default withHerdless({ cacheComponents: true, partialPrefetching: true });
