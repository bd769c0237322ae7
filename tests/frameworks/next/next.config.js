// The site that test_next.py runs with Next.js's own cache and with herdless.

import { withHerdless } from "herdless/next";

const config = { deploymentId: process.env.DEPLOYMENT, experimental: { useCache: true, cpus: 1 } };

export default process.env.CACHE === "own" ? config : withHerdless(config);
