"""Checks of how the store itself is set up: permissions, eviction, persistence and replicas."""

import asyncio
import os
import re
from pathlib import Path
from typing import Any

from ringid._util import urls
from ringid._util.values import show
from ringid.admin.doctor.findings import Finding, error, ok, warning
from ringid.errors import ConfigError, RingIdError
from ringid.settings import Settings
from ringid.stores.base import Store
from ringid.stores.redis import RedisStore
from ringid.stores.sqlite import SqliteStore
from ringid.stores.timed import MIN_DEADLINE_S

ACL = "+eval +time +info +hget +hmget +hgetall +hset +select +wait +cluster|slots +asking"
_UNSET_DURABLE = "unset durable, so that each restart and failover is fenced"


async def check(store: Store, settings: Settings) -> list[Finding]:
    if isinstance(store, SqliteStore):
        return [_file(store.path, store.queue.path)]
    if urls.scheme_of(settings.url or "") in urls.SQL_DIALECTS:
        from ringid.admin.doctor import databases  # it needs an extra

        return await databases.check(store, settings)
    if not isinstance(store, RedisStore):
        message = "memory:// keeps IDs unique within one process only"
        return [warning("persistence", message, "use redis:// or sqlite:/// outside tests")]
    found = []
    try:
        async with asyncio.timeout(max(MIN_DEADLINE_S, settings.timeout)):
            found.append(await _permissions(store))
            info = await _info(store)
            config = await _ask(store, "CONFIG GET", "*appendfsync*") if settings.durable else {}
    except (RingIdError, TimeoutError) as failure:
        return [*found, error("server", str(failure) or "Redis stopped answering", "run doctor again")]
    if not info:
        message = "INFO is not allowed, so eviction, persistence and replicas are unchecked"
        message += ": durable cannot be verified, nor that this is the primary" if settings.durable else ""
        return [*found, warning("server", message, "add +info to the user's ACL, or check them by hand")]
    return [*found, _eviction(info), _persistence(settings, info, config), _replicas(settings, info, store)]


def _file(path: Path, queue: str) -> Finding:
    """SQLite keeps its journal beside the file, so it needs the folder too."""
    for needed in (path.parent, *(file for file in (path, Path(queue)) if os.path.exists(file))):
        if not os.access(needed, os.W_OK):
            advice = "create it if need be, and let the nodes' user write to it"
            return error("permissions", f"this user cannot write to {show(str(needed))}", advice)
    return ok("permissions", "this user can write the file, which covers this one host")


async def _permissions(store: RedisStore) -> Finding:
    try:
        await store.rehearse_write()
    except ConfigError as failure:
        return error("permissions", str(failure), f"give the user ~ringid:* {ACL}")
    except RingIdError as failure:
        advice = "name the primary in the URL, and see that it has free memory, a sound disk and its replicas"
        return error("permissions", f"a write would fail: {failure}", advice)
    return ok("permissions", f"the user can read and write {store.key}")


async def _info(store: RedisStore) -> dict[str, Any]:
    """A proxy allows INFO only in a script, and some hosted services only outside one."""
    pairs = re.findall(r"(?m)^(\w+):(.*?)\r?$", await store.info())
    info = {name: int(value) if value.isdecimal() else value for name, value in pairs}
    return info or await _ask(store, "INFO")


async def _ask(store: RedisStore, *command: str) -> dict[str, Any]:
    """Empty where the command is forbidden or renamed, or makes a proxy hang up."""
    try:
        return dict((await store.send(command))[0])
    except RingIdError:
        return {}


def _eviction(info: dict[str, Any]) -> Finding:
    policy = info.get("maxmemory_policy", "unknown")
    if policy == "noeviction" or policy.startswith("volatile-"):
        return ok("eviction", f"the policy {policy} leaves the namespace alone")
    if info.get("maxmemory") == 0:
        return ok("eviction", f"the policy {policy} is idle, since maxmemory is not set")
    return warning(
        "eviction",
        f"the policy {policy} may evict the namespace; IDs stay unique, but each loss costs a fence",
        "set maxmemory-policy to noeviction or a volatile-* policy",
    )


def _persistence(settings: Settings, info: dict[str, Any], config: dict[str, Any]) -> Finding:
    has_log = bool(info.get("aof_enabled"))
    if not settings.durable:
        return ok(
            "persistence", f"appendonly is {'on' if has_log else 'off'}; either way a restart is fenced"
        )
    advice = f"{_UNSET_DURABLE}; or set appendonly yes, appendfsync always and no-appendfsync-on-rewrite no"
    if "aof_enabled" not in info:
        return warning("persistence", "durable cannot be verified, since INFO leaves out persistence", advice)
    if has_log and not config:
        message = "durable cannot be verified, since appendfsync is unchecked without CONFIG"
        return warning("persistence", message, advice)
    if has_log and config.get("appendfsync") == "always" and config.get("no-appendfsync-on-rewrite") != "yes":
        return ok("persistence", "every write reaches the disk before its reply, as durable requires")
    return error("persistence", "durable is set, but a restart can lose writes and so repeat IDs", advice)


def _replicas(settings: Settings, info: dict[str, Any], store: Store) -> Finding:
    attached = info.get("connected_slaves", 0)
    message = f"Redis has {attached} attached, and replicas is {settings.replicas}"
    if attached < settings.replicas:
        return error("replicas", f"{message}, so no lease is granted", "bring them back, or lower replicas")
    if attached == settings.replicas or not (store.risks or settings.durable):
        return ok("replicas", message)
    advice = f"set replicas to {attached}, at the price of no grants while one is missing"
    if settings.durable:
        message += ": with durable set, a failover can lose writes unnoticed and so repeat IDs"
        return error("replicas", message, f"{_UNSET_DURABLE}; or {advice}")
    return warning("replicas", f"{message}: a failover is safe only if the old primary stops at once", advice)
