// A real site does this where it saves the product, or calls updateTag in a Server Action.

import { revalidatePath, revalidateTag } from "next/cache";

export async function POST(request, { params }) {
  const { id } = await params;
  const query = request.nextUrl.searchParams;
  if (query.has("path")) revalidatePath(query.get("path"));
  else revalidateTag(`product:${id}`, query.has("stale") ? "max" : { expire: 0 });
  return new Response(null, { status: 204 });
}
