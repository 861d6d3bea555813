"""The stages of a run, as plain functions that hand their tile work to any pool of workers."""
