// node precompile.mjs FOLDER PLACE beside|instead
// Runs precompile.py in Pyodide, because only the site's own Python writes .pyc files that it can read.
import { readFileSync } from "node:fs";
import { loadPyodide } from "pyodide";

const [folder, place, mode] = process.argv.slice(2);
const pyodide = await loadPyodide({ env: { PYTHONHASHSEED: "0" } });
pyodide.mountNodeFS("/mounted", folder);
pyodide.runPython(readFileSync(new URL("precompile.py", import.meta.url), "utf-8"));
pyodide.globals.get("precompile")("/mounted", place, mode === "beside");
