// node bundle.mjs SITE
// Bundles the site's JavaScript and CSS, and prints the paths of the files that went in, as JSON.
import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";

const site = process.argv[2];
const common = { bundle: true, minify: true, format: "esm", target: "es2022" };

/** A file of minigrad's step-through page, with the line ends that a browser hashes. */
function pageFile(name) {
  return readFileSync(join("../../minigrad/draw/page", name), "utf8").replaceAll("\r\n", "\n");
}

/** The frame around the step-through page. The page inherits its policy, in which only our own scripts may run. */
async function pageFrame() {
  const page = pageFile("page.html").replace(/\{\{(\w+\.\w+)\}\}/g, (_, name) => pageFile(name));
  const define = { PAGE_TEMPLATE: JSON.stringify(page) };
  const { outputFiles } = await build({ ...common, entryPoints: ["src/views/frame.js"], define, write: false });
  const script = outputFiles[0].text;
  const pageScripts = [...page.matchAll(/<script(?: type="module")?>(.*?)<\/script>/gs)].map((match) => match[1]);
  const hashes = [script, ...pageScripts].map((text) => `'sha256-${createHash("sha256").update(text).digest("base64")}'`);
  const policy = `default-src 'none'; script-src ${hashes.join(" ")}; style-src 'unsafe-inline'; img-src data:; base-uri 'none'`;
  return `<!doctype html>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<title>minigrad</title>
<style>:root { color-scheme: light dark; } iframe { position: fixed; inset: 0; width: 100%; height: 100%; border: 0; }</style>
<script type="module">${script}</script>
`;
}

writeFileSync(join(site, "page-frame.html"), await pageFrame());

const { metafile } = await build({
  ...common,
  entryPoints: ["src/main.js", "src/style.css", "src/runtime/frame.js", "src/runtime/worker.js"],
  outbase: "src",
  outdir: site,
  external: ["node:*", "ws"], // Pyodide imports these only under Node
  // KaTeX has each font in three formats. A browser that runs Pyodide takes the first.
  loader: { ".woff2": "file", ".woff": "empty", ".ttf": "empty" },
  assetNames: "fonts/[name]",
  legalComments: "none", // NOTICES.txt has them in full
  metafile: true,
});
console.log(JSON.stringify(Object.keys(metafile.inputs)));
