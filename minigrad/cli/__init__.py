"""The commands: `minigrad run`, `minigrad demo` and `%load_ext minigrad`."""
