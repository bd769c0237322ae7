import { load } from "../../catalog.js";

export const getStaticPaths = () => ({ paths: [], fallback: true });

export const getStaticProps = async ({ params }) => ({ props: { name: await load(params.id) } });

export default function Page({ name = "loading" }) {
  return <h1>{name}</h1>;
}
