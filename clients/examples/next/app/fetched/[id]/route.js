// A cached fetch.

export async function GET(request, { params }) {
  const { id } = await params;
  const url = `${process.env.CATALOG_URL ?? "http://127.0.0.1:8100"}/${Number(id)}`;
  const response = await fetch(url, { cache: "force-cache", next: { tags: [`product:${id}`] } });
  return new Response(await response.text(), { status: response.status });
}
