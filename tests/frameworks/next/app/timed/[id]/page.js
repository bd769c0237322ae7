import { built, load } from "../../../catalog.js";

export const revalidate = 2;

export const generateStaticParams = () => built("/timed").map((id) => ({ id }));

export default async function Page({ params }) {
  return <h1>{await load((await params).id)}</h1>;
}
