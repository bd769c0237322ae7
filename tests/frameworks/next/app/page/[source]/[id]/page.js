import { built } from "../../../../catalog.js";
import { sources } from "../../../../sources.js";

export function generateStaticParams() {
  return Object.keys(sources).flatMap((source) => built(`/page/${source}`).map((id) => ({ source, id })));
}

export default async function Page({ params }) {
  const { source, id } = await params;
  return <h1>{await sources[source](Number(id))}</h1>;
}
