"""What `migrate` does for ringid. It comes before every migration, since any of them may insert rows."""

import asyncio
from typing import Any

from django.core.management import CommandError
from django.db import connections
from django.db.migrations.recorder import MigrationRecorder

from ringid import configured
from ringid._util.urls import scheme_of
from ringid.counters import serial_table
from ringid.errors import RingIdError
from ringid.integrations.django import project, testing
from ringid.integrations.django.fields import IdField
from ringid.settings import Settings
from ringid.stores.base import rivals_error


def prepare(using: str, apps: Any, **_: Any) -> None:
    """`apps` holds the models as they are before this run."""
    try:
        databases = {connections[using], connections[using] if testing.is_on() else project.database()}
        # Only these get the table: one that was lost and made again would give a second number 1.
        fresh = [each for each in databases if not _was_prepared(each)]
        had_ids = any(isinstance(each, IdField) for model in apps.get_models() for each in model._meta.fields)
        if not project.is_private():
            asyncio.run(_make_namespace(is_new=len(fresh) == len(databases) and not had_ids))
        for connection in fresh:
            serial_table.create_on(connection)
    except RingIdError as error:
        raise CommandError(f"ringid: {error}") from None


def forget_numbers(**_: Any) -> None:
    """`flush` also sends `post_migrate`, and the counters that it empties must not pass for restored ones."""
    serial_table.highest.clear()


def _was_prepared(connection: Any) -> bool:
    """The table stays when the migration is taken back."""
    applied = MigrationRecorder(connection).applied_migrations()
    return ("ringid", "0001_initial") in applied or "ringid_serial" in connection.introspection.table_names()


async def _make_namespace(is_new: bool) -> None:
    from ringid.admin.namespace import init, open_timed_store

    settings = Settings.load(**(arguments := configured.arguments()))
    if settings.names_servers or scheme_of(settings.url or "") == "memory":
        return
    async with open_timed_store(settings) as timed:
        if (await timed.look()).header:
            return
        if not (is_new or settings.create) and (rivals := await timed.rivals()):
            raise rivals_error(rivals)
    # `reset_fence` fences even a SQLite file, which `init` would take for new.
    await init(assume_new=is_new, reset_fence=not is_new, on_wait=None, **arguments)
