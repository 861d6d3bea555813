"""Everything that touches point files, the store and the output folder."""
