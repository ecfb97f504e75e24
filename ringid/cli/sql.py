"""`ringid sql`."""

from typing import Any

import click

from ringid.admin import sql_functions
from ringid.cli.common import settings_options
from ringid.settings import Settings

_DIALECTS = {
    "postgresql": sql_functions.postgresql,
    "postgres": sql_functions.postgresql,
    "mysql": sql_functions.mysql,
    "mariadb": sql_functions.mysql,
}


@click.command()
@click.option(
    "--dialect", required=True, type=click.Choice(_DIALECTS, case_sensitive=False), help="The database."
)
@settings_options("layout")
def sql(dialect: str, **given: Any) -> None:
    """Print SQL functions for the layout, to review and run.

    They are ringid_time(id), ringid_worker(id), ringid_floor(time) and ringid_at(time, key).
    """
    print(_DIALECTS[dialect](Settings.load(**given).layout), end="")
