import { revalidatePath, revalidateTag } from "next/cache";

export function POST(request) {
  const query = request.nextUrl.searchParams;
  if (query.has("path")) revalidatePath(query.get("path"));
  else revalidateTag(query.get("tag"), query.has("stale") ? "max" : { expire: 0 });
  return new Response();
}
