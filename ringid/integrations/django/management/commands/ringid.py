"""`manage.py ringid`: the `ringid` command, whose variables are set from the project's settings."""

import argparse
import os
from typing import Any
from unittest.mock import patch

from django.core.management import BaseCommand, CommandError

from ringid import cli, configured
from ringid.errors import ConfigError
from ringid.integrations.django import project, testing
from ringid.settings import Settings


class Command(BaseCommand):  # type: ignore[misc]
    help = "Run a ringid command, such as doctor, with the project's settings."
    requires_system_checks = ()

    def add_arguments(self, parser: Any) -> None:
        parser.add_argument("args", nargs=argparse.REMAINDER, metavar="COMMAND ...")

    def handle(self, *args: str, **options: Any) -> None:
        try:
            settings = Settings.load(**(arguments := configured.arguments()))
        except ConfigError as error:
            raise CommandError(error) from None
        chosen = {name: value for name in arguments if (value := getattr(settings, name)) is not None}
        if settings.worker_pool:
            chosen["worker_pool"] = ",".join(map(str, settings.worker_pool))
        if args[:1] == ("serial",) and (connection := project.serial_connection()) and not testing.is_on():
            chosen["segments_url"] = f"sqlite:///{project.file_of(connection)}"
        with patch.dict(os.environ, {f"RINGID_{name.upper()}": str(value) for name, value in chosen.items()}):
            try:
                cli.main(args)
            except SystemExit as exit:
                if exit.code:
                    raise
