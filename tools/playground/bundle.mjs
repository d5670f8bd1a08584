// node bundle.mjs SITE
// Bundles the site's JavaScript and CSS, and prints the paths of the files that went in, as JSON.
import { build } from "esbuild";

const { metafile } = await build({
  entryPoints: ["src/main.js", "src/style.css", "src/runtime/frame.js", "src/runtime/worker.js"],
  outbase: "src",
  outdir: process.argv[2],
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  external: ["node:*", "ws"], // Pyodide imports these only under Node
  // KaTeX has each font in three formats. A browser that runs Pyodide takes the first.
  loader: { ".woff2": "file", ".woff": "empty", ".ttf": "empty" },
  assetNames: "fonts/[name]",
  legalComments: "none", // NOTICES.txt has them in full
  metafile: true,
});
console.log(JSON.stringify(Object.keys(metafile.inputs)));
