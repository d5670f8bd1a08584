"""`python -m minigrad`, which is the same as the `minigrad` command."""

import sys

from minigrad.cli.arguments import main

if __name__ == "__main__":
    sys.exit(main())
