// A whole page, rendered at its first request and then cached.

import { productName } from "../../../catalog.js";

export function generateStaticParams() {
  return [{ id: "0" }];
}

export default async function Product({ params }) {
  const { id } = await params;
  return <h1>{await productName(id)}</h1>;
}
