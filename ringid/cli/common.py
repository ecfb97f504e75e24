"""What the commands share: settings as flags, the default store, the loop, and output."""

import asyncio
import dataclasses
import io
import json
import sys
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import click
import platformdirs

from ringid._util import values
from ringid.errors import ConfigError, InvalidId
from ringid.settings import Settings
from ringid.stores import open_store

if TYPE_CHECKING:
    from rich.console import Console

PRINT_BATCH = 10_000
NO_URL_RISK = (
    "no url is set, so this is about a file on this host, and not about any store that nodes share: "
    "users or hosts that each have such a file repeat one another's IDs"
)
CLIENT_SETTINGS = ("prefetch", "tls_ca", "token", "token_file")
NODE_SETTINGS = tuple(each.name for each in dataclasses.fields(Settings) if each.name not in CLIENT_SETTINGS)

_Command = TypeVar("_Command", bound=Callable[..., Any])
_Result = TypeVar("_Result")


def settings_options(*names: str) -> Callable[[_Command], _Command]:
    """Add a flag for each named setting. `Settings` reads the text, so flags and variables agree."""

    def add(command: _Command) -> _Command:
        for setting in reversed(dataclasses.fields(Settings)):
            if setting.name in names:
                default = "default" if setting.name == "layout" else setting.default
                meaning = setting.metadata["meaning"] + ("" if default is None else f"  [default: {default}]")
                switch: dict[str, Any] = (
                    {"is_flag": False, "flag_value": "true"} if type(default) is bool else {}
                )
                flag = "--" + setting.name.replace("_", "-")
                command = click.option(flag, help=meaning, metavar="VALUE", **switch)(command)
        return command

    return add


class Reader(click.ParamType):  # type: ignore[type-arg]
    """A flag's type from one of the readers in `ringid.values`, with a lower bound."""

    name = "value"

    def __init__(self, read: Callable[[object], float], least: float) -> None:
        self._read, self._least = read, least

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            if not (number := self._read(value)) >= self._least:
                raise ValueError(f"at least {self._least}")
        except ValueError as error:
            self.fail(f"{values.show(value)}: expected {error}", param, ctx)
        return number


count_option = click.option(
    "-n", "--count", "count", type=Reader(values.read_int, 0), default=1, metavar="N", help="How many IDs."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, in which IDs are strings.")


def with_store(given: dict[str, Any]) -> dict[str, Any]:
    """The flags, checked, with this host's SQLite file as the store if none is named."""
    settings = Settings.load(**given)
    if settings.url is None:
        try:
            path = platformdirs.user_data_path("ringid", ensure_exists=True) / "leases.db"
        except OSError as error:
            raise ConfigError(
                f"no url is set, and the default store's folder cannot be made: {error}"
            ) from None
        say(f"no url is set, so leases are in {path}, which keeps IDs unique for one user of one host only")
        return given | {"url": f"sqlite:///{path}"}
    open_store(settings)
    return given


def new_loop() -> asyncio.AbstractEventLoop:
    """uvloop's, which Windows lacks."""
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


def run(main: Coroutine[Any, Any, _Result]) -> _Result:
    """Run on uvloop. The arguments were checked before, so a `ConfigError` here is a failure, not misuse."""
    try:
        with asyncio.Runner(loop_factory=new_loop) as runner:
            return runner.run(main)
    except ConfigError as error:
        raise click.ClickException(str(error)) from None


def for_each_item(arguments: Sequence[str], use: Callable[[str], None]) -> NoReturn:
    """Each argument or else line of stdin, without a spreadsheet's wrapping. A bad one stops no other."""
    has_failed = False
    for number, line in enumerate(arguments or _input_lines(), 1):
        try:
            if text := values.visible(line).strip().strip(",;=\"' \t"):
                use(text)
        except InvalidId as error:
            say(str(error) if arguments else f"line {number}: {error}")
            has_failed = True
    sys.exit(1 if has_failed else 0)


def _input_lines() -> Iterator[str]:
    if sys.stdin is None:
        raise click.ClickException("standard input is closed: give the IDs as arguments")
    text = io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", errors="replace")
    while line := text.readline(values.MAX_LINE_CHARS + 1):
        if "\0" in line:
            raise click.ClickException("standard input is UTF-16, or is not text: expected UTF-8")
        if len(line) > values.MAX_LINE_CHARS:
            raise click.ClickException(f"a line is over {values.MAX_LINE_CHARS:,} characters long")
        yield line


def say(message: str) -> None:
    print(f"ringid: {values.printable(message)}", file=sys.stderr)


def print_json(report: object) -> None:
    print(json.dumps(report, indent=2))


async def print_ids(take: Callable[[int], Awaitable[Sequence[object]]], count: int) -> None:
    for done in range(0, count, PRINT_BATCH):
        print("\n".join(map(str, await take(min(PRINT_BATCH, count - done)))))


def stdout_console() -> "Console":
    """Users' text is never read as markup."""
    from rich.console import Console

    class Quiet(Console):
        def on_broken_pipe(self) -> None:
            self.quiet = True
            raise BrokenPipeError

    return Quiet(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 160)
