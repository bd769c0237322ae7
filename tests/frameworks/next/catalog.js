export async function load(id, options) {
  const response = await fetch(`${process.env.CATALOG_URL}/${id}`, options);
  if (!response.ok) throw new Error(`the catalog answered ${response.status}`);
  return await response.text();
}

/** The products that the build renders. */
export const built = (route) => JSON.parse(process.env.BUILT ?? "{}")[route] ?? [];
