"""The `pointquilt` command: its arguments and its exit status. Heavy libraries load only once a command needs them."""

import argparse
import sys
from collections.abc import Callable, Sequence
from typing import Literal, cast, get_args, get_origin

import clusterlib
from clusterlib.errors import InputError, PointquiltError
from clusterlib.faults import explained
from clusterlib.flows import commands, deliverable_commands, server_commands
from clusterlib.settings import Settings
from clusterlib.settings.deliverables import DeliverableSettings

_NOT_FOR_TUNE = {"eps", "k", "model", "start", "scope", "halo", "max_components", "tsne", "tile_points", "settle"}
_NOT_FOR_TUNE |= {"write_dims", *DeliverableSettings.model_fields}


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    try:
        with explained("The command"):
            try:
                options.pop("command")(options)
            except BrokenPipeError:
                return 1
    except PointquiltError as error:
        print(f"pointquilt: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("pointquilt: interrupted. The same command resumes the run.", file=sys.stderr)
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="pointquilt", description="Exact clustering of point clouds of any size.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {clusterlib.__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, job: str, action: Callable[..., None] | None = None) -> argparse.ArgumentParser:
        # Options that are not given stay absent, so that a config file's values show through.
        subparser = subparsers.add_parser(
            name, help=job, description=job, argument_default=argparse.SUPPRESS, allow_abbrev=False
        )
        subparser.set_defaults(command=action or getattr(commands, name))
        return subparser

    run = command("run", "Cluster point files as one cloud, and write labelled copies.")
    info = command("info", "Describe point files and the plan for them, without starting anything.")
    tune = command("tune", "Try a range of eps or k, and recommend one.")
    attributes = command("attributes", "Rank the attributes by how much cluster structure they carry, and select some.")
    for subparser in (run, info, tune, attributes):
        subparser.add_argument("inputs", nargs="*", metavar="INPUT", help="point files, folders, globs or URLs")
        subparser.add_argument("--config", metavar="FILE_OR_PRESET", help="a TOML file of options, or a preset's name")
    run.add_argument("-o", "--output", metavar="OUT", help="folder for the results")
    _add_settings(run, [name for name in Settings.model_fields if name != "values"])
    tune.add_argument(
        "-o", "--output", metavar="OUT", help="folder for tune.json and tune.png; a run there reuses the tiles"
    )
    _add_settings(tune, [name for name in Settings.model_fields if name not in _NOT_FOR_TUNE])
    attributes.add_argument("--json", action="store_true", help="print JSON")
    _add_settings(attributes, ["dims", "classes", "exclude_classes", "where", "reference", "seed"])
    info.add_argument("--json", action="store_true", help="print JSON, with every file's details")
    _add_settings(info, ["dims", "unit", "crs", "reproject", "tile_points"])

    demo = command("demo", "Generate a survey with known objects, and cluster it.")
    demo.add_argument("-o", "--output", metavar="OUT", default="pointquilt-demo", help="default: %(default)s")
    demo.add_argument(
        "--points", type=int, metavar="N", default=1_000_000, help="about this many (default: %(default)s)"
    )
    _add_settings(demo, ["seed", "tile_points", "workers", "memory", "scheduler"])
    deliverable_commands.add_commands(command)

    ui = command(
        "ui", "Start the Prefect server and UI, which later runs on this machine show up in.", server_commands.ui
    )
    ui.add_argument(
        "--port", type=int, metavar="N", help="on 127.0.0.1 (default: 4200, or a free one if that is taken)"
    )
    serve = command("serve", "Run a config on a schedule, until stopped.", server_commands.serve)
    serve.add_argument(
        "config", metavar="CONFIG", help="a TOML file with inputs, output and options, or a preset's name"
    )
    serve.add_argument("inputs", nargs="*", metavar="INPUT", help="in place of the config's inputs")
    serve.add_argument("-o", "--output", metavar="OUT", help="in place of the config's output")
    timing = serve.add_mutually_exclusive_group()
    timing.add_argument("--cron", metavar="TEXT", help='minute, hour, day, month and weekday, such as "30 2 * * 1-5"')
    timing.add_argument("--interval", metavar="TIME", help="between runs, such as 90 (seconds), 10m, 6h or 1d")
    serve.add_argument("--timezone", metavar="ZONE", help="such as Europe/Oslo (default: this machine's)")
    serve.add_argument("--name", help="of the deployment (default: made from OUT)")
    _add_settings(serve, [name for name in Settings.model_fields if name != "values"])
    return parser


def _add_settings(parser: argparse.ArgumentParser, names: Sequence[str]) -> None:
    for name in names:
        field, option = Settings.model_fields[name], f"--{name.replace('_', '-')}"
        if field.annotation is bool:
            parser.add_argument(option, action=argparse.BooleanOptionalAction, help=field.description)
        else:
            default = "" if field.default in (None, [], {}) else f" (default: {field.default})"
            kinds = (field.annotation, *get_args(field.annotation))
            choices = "|".join(choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind))
            parser.add_argument(
                option,
                metavar=cast("dict", field.json_schema_extra or {}).get("placeholder", choices or "N"),
                help=f"{field.description}{default}".replace("%", "%%"),
            )
