import { built, load } from "../../../catalog.js";

export function getStaticPaths() {
  const paths = ["/props/ever", "/props/2"].flatMap((route) => built(route).map((id) => `${route}/${id}`));
  return { paths, fallback: "blocking" };
}

export async function getStaticProps({ params }) {
  const [name, revalidate] = [await load(params.id), Number(params.life) || false];
  if (name === "gone") return { notFound: true, revalidate };
  if (name === "moved") return { redirect: { destination: "/", permanent: false }, revalidate };
  return { props: { name }, revalidate };
}

export default function Page({ name }) {
  return <h1>{name}</h1>;
}
