import { cacheLife, cacheTag } from "next/cache";

export async function loadName(id) {
  // A build renders one product, and needs no catalog for it.
  if (id === "0") return "sample";
  const response = await fetch(`${process.env.CATALOG_URL ?? "http://127.0.0.1:8100"}/${Number(id)}`);
  if (!response.ok) throw new Error(`the catalog answered ${response.status}`);
  return await response.text();
}

export async function productName(id) {
  "use cache";
  cacheTag(`product:${id}`);
  cacheLife("hours");
  return await loadName(id);
}
