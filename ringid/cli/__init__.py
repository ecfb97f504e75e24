"""The `ringid` command. Data goes to stdout, all else to stderr. Exit 1 is a failure, 2 wrong usage."""

import errno
import io
import logging
import os
import re
import sys
from importlib import import_module
from typing import Any

import click

from ringid._util import urls
from ringid._util.values import printable
from ringid.errors import ConfigError, InvalidRequest, RingIdError

# Each is imported when it is run, so that `decode` does not wait for a store's driver.
_COMMANDS = {
    "next": "issue.next_command",
    "serve": "serve.serve",
    "init": "init.init",
    "inspect": "inspect.inspect",
    "doctor": "doctor.doctor",
    "decode": "decode.decode",
    "range": "decode.range_command",
    "sql": "sql.sql",
    "segment": "segment.segment",
    "serial": "serial.serial",
    "public": "public.public",
    "load": "load.load",
}
# click repeats a stray argument, which may be a connection string in anybody's syntax.
_STRAY_SECRET = re.compile(r"(?is)\b\w+://\S+|(?<!\S)[^\s:]*:(?!//)\S*@\S*|(password|pwd) ?=.*")


class _Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, name = _COMMANDS[cmd_name].split(".")
        command: click.Command = getattr(import_module(f"ringid.cli.{module}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except OSError as error:
            is_windows_pipe = os.name == "nt" and error.errno == errno.EINVAL and not error.filename
            if not (isinstance(error, BrokenPipeError) or is_windows_pipe):
                raise
            _drop_output()  # the reader has all that it wanted
            return 0


def _show_version(context: click.Context, _: click.Parameter, is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        from ringid.core.ring import KIND

        print(f"ringid, version {version('ringid')} ({KIND} ring)", flush=True)
        context.exit()


@click.group(cls=_Root, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.option(
    "--version",
    is_flag=True,
    expose_value=False,
    is_eager=True,
    callback=_show_version,
    help="Show the version, and which ring is in use.",
)
def root() -> None:
    """Unique, time-ordered 64-bit IDs.

    Every setting is also a variable: --max-borrow is RINGID_MAX_BORROW.
    """
    logging.basicConfig(format="ringid: %(message)s")


def main(args: tuple[str, ...] | None = None) -> None:
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is None:  # it was closed
            setattr(sys, name, stream := open(os.devnull, "w"))  # noqa: SIM115
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        sys.exit(root.main(args, prog_name="ringid", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.UsageError as error:
        _fail(_STRAY_SECRET.sub(lambda found: urls.redact(found[0]), error.format_message()), error.exit_code)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except RingIdError as error:
        _fail(str(error), 2 if isinstance(error, ConfigError | InvalidRequest) else 1)
    except OSError as error:
        _drop_output()
        _fail(str(error), 1)
    except click.Abort:
        sys.exit(130)


def _drop_output() -> None:
    """Or Python would try to write it again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(message: str, exit_code: int) -> None:
    print(f"ringid: {printable(message)}", file=sys.stderr)
    sys.exit(exit_code)
