import { readFileSync } from "node:fs";

export function getStaticProps() {
  return { props: { text: readFileSync(process.env.BUILD_ONLY_FILE, "utf8") } };
}

export default function Page({ text }) {
  return <h1>{text}</h1>;
}
