import { sources } from "../../../../sources.js";

export async function GET(request, { params }) {
  const { source, id } = await params;
  return new Response(`<h1>${await sources[source](Number(id))}</h1>`);
}
