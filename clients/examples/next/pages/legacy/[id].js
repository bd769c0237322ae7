// Incremental static regeneration in the Pages Router, which has no tags.

export function getStaticPaths() {
  return { paths: [], fallback: "blocking" };
}

export async function getStaticProps({ params }) {
  const response = await fetch(`${process.env.CATALOG_URL ?? "http://127.0.0.1:8100"}/${Number(params.id)}`);
  return { props: { name: await response.text() }, revalidate: 60 };
}

export default function Product({ name }) {
  return <h1>{name}</h1>;
}
