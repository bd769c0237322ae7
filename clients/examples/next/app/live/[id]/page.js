// A page that is rendered for each request, from a cached function.

import { connection } from "next/server";
import { Suspense } from "react";

import { productName } from "../../../catalog.js";

async function Name({ params }) {
  await connection();
  return <h1>{await productName((await params).id)}</h1>;
}

export default function Live({ params }) {
  return (
    <Suspense>
      <Name params={params} />
    </Suspense>
  );
}
