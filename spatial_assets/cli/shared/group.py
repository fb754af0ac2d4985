"""What all subcommands share: `-c`, exit statuses, and errors as sentences."""

import shlex
import signal
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from spatial_assets.cli.shared import interrupts
from spatial_assets.cli.shared.terminal import say
from spatial_assets.resources.errors import SpatialAssetsError

if TYPE_CHECKING:
    from spatial_assets.pipeline.project import Project


Command = TypeVar("Command", bound=Callable[..., Any])


class Exit(IntEnum):
    """A command's exit status."""

    OK = 0
    REJECTED = 1
    """Data was rejected, or a layer is frozen."""
    UNUSABLE = 2
    """The input, the configuration or a service could not be used."""


def _remember(context: click.Context, _: click.Parameter, value: Path | None) -> None:
    if value:
        context.meta["config"] = value


def _config_option() -> click.Option:
    """Return the `-c` option, which is accepted both before the subcommand and after it."""
    return click.Option(
        ["-c", "--config"],
        type=click.Path(path_type=Path),
        callback=_remember,
        expose_value=False,
        help="The path of the project's layers.yaml.  [default: layers.yaml]",
    )


class _Group(click.Group):
    """A group that gives its subcommands `-c`, and turns errors into sentences and statuses."""

    def add_command(self, cmd: click.Command, name: str | None = None) -> None:
        if cmd.name != "schema":
            cmd.params.append(_config_option())
        super().add_command(cmd, name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            status = super().invoke(ctx) or Exit.OK
        except KeyboardInterrupt:
            status = _interrupted()
        except Exception as error:
            if interrupts.received:  # a library may pass the interrupt on as an error of its own
                status = _interrupted()
            elif isinstance(error, SpatialAssetsError):
                say(*error.lines, err=True)
                status = Exit.UNUSABLE
            else:
                raise
        ctx.exit(status)


def _interrupted() -> int:
    """Say that the command was interrupted, and return a shell's exit status for that signal."""
    with suppress(OSError):  # the terminal may be gone
        say("Interrupted. Nothing is lost, and the next run goes on from here.", err=True)
    return 128 + next(iter(interrupts.received), signal.SIGINT)


@click.group(
    cls=_Group, params=[_config_option()], context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="spatial-assets")
def cli() -> None:
    """Check vector geodata from publishers you don't control, and publish it as Dagster assets.

    Exit status: 0 if all is well, 1 if data was rejected or a layer is frozen, and 2 if the input,
    the configuration or a service could not be used.
    """


def config_path() -> Path | None:
    """Return the path that the user gave with `-c`, or None if they gave none."""
    path: Path | None = click.get_current_context().meta.get("config")
    return path


def open_project() -> "Project":
    """Load the project that `-c` names, or else the default project."""
    from spatial_assets.pipeline.project import Project

    return Project.open(config_path())


def with_config_option(words: str) -> str:
    """Return the text with the user's `-c` put into each `spatial-assets` command in it."""
    if (path := config_path()) is None:
        return words
    return words.replace("spatial-assets ", f"spatial-assets -c {shlex.quote(str(path))} ")


def web_options(command: Command) -> Command:
    """Add the options `--service` and `--header` to a command that reads from an address."""
    service = click.option(
        "--service",
        metavar="NAME",
        help="arcgis, wfs, ogcapi, socrata or download, if the address does not show it.",
    )
    header = click.option(
        "-H",
        "--header",
        "headers",
        metavar='"NAME: VALUE"',
        multiple=True,
        callback=parsed_by("parse_headers"),
        help="An HTTP header to send to the address, such as a token.",
    )
    return service(header(command))


def parsed_by(parser: str) -> Callable[[click.Context, click.Parameter, str | None], object]:
    """Return a click callback that parses an option's value.

    `parser` names a function in `layers/settings/values.py`, which is imported only when needed.
    """

    def callback(_context: click.Context, _parameter: click.Parameter, value: str | None) -> object:
        from spatial_assets.layers.settings import values

        try:
            return None if value is None else getattr(values, parser)(value)
        except ValueError as error:
            raise click.BadParameter(f"{error}.") from None

    return callback


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

PORT = click.IntRange(0, 65535)
