"""A generated survey with known objects."""
