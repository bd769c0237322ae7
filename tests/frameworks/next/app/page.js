import { readFileSync } from "node:fs";

export default function Page() {
  return <h1>{readFileSync(process.env.BUILD_ONLY_FILE, "utf8")}</h1>;
}
