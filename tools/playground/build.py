"""Build the playground, a static site that runs minigrad in the browser, and serve it to this computer."""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from notices import write_notices
from packages import pinned, write_python
from programs import HERE, NODE_MODULES, BuildError, check_node, find, install_npm_packages, run
from publishing import publish
from serving import serve

PYODIDE_FILES = ["pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm"]


def build(site: Path) -> None:
    check_node()
    install_npm_packages()
    print("Building the playground", flush=True)
    runtime = site / "runtime"
    runtime.mkdir()
    bundled_files = json.loads(run("bundle the JavaScript", find("node"), "bundle.mjs", site))
    for page in (HERE / "src").rglob("*.html"):
        shutil.copyfile(page, site / page.relative_to(HERE / "src"))
    for name in PYODIDE_FILES:
        shutil.copyfile(NODE_MODULES / "pyodide" / name, runtime / name)
    write_python(runtime)
    write_notices(site, bundled_files, pinned() / "downloads")
    run("run the first preset", sys.executable, "write_presets.py", site)


def port_number(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"a port is a whole number up to 65535, not {text}")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 tools/run.py playground", description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--out", type=Path, metavar="DIR", help="only build, into this folder")
    choice.add_argument("--port", type=port_number, default=8000, help="the port to serve on (default: 8000)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        site = Path(folder)
        build(site)
        if options.out is None:
            serve(site, options.port)
        else:
            publish(site, options.out)
            print(f"The site is in {options.out}. Copy that folder to any static host.")


if __name__ == "__main__":
    try:
        main()
    except (BuildError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("The build was stopped.")
