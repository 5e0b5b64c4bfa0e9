"""Where files are kept, on a disk or in a store, and what their names say."""
