"""The extension for Jupyter and IPython."""


def load_ipython_extension(ipython: object) -> None:
    """`%load_ext minigrad`: from then on, `import torch` gives minigrad."""
    from minigrad.compat.swap import swap  # not at the top, to keep `import minigrad` quick

    swap()
