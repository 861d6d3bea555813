"""The commands that work on a finished run."""

import argparse
from collections.abc import Callable

AddCommand = Callable[[str, str, Callable[..., None]], argparse.ArgumentParser]


def add_commands(command: AddCommand) -> None:
    pass
