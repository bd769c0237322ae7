import { built } from "../../../catalog.js";
import { sources } from "../../../sources.js";

export const dynamic = "force-static";

export const generateStaticParams = () => built("/handler").map((id) => ({ id }));

export async function GET(request, { params }) {
  return new Response(`<h1>${await sources.unstable((await params).id)}</h1>`);
}
