"""Stores only read, and write conditionally. Every decision is made in `ringid.core.lease`."""

from ringid._util import urls
from ringid._util.clocks import ReadClock, real_wall
from ringid.errors import ConfigError
from ringid.settings import Settings
from ringid.stores.base import Store


def open_store(settings: Settings, wall: ReadClock = real_wall) -> Store:
    """The store that `settings.url` names. Nothing connects yet. A local store's clock is `wall`."""
    if settings.url is None:
        raise ConfigError("no url is set: pass one or set RINGID_URL, such as redis://localhost:6379")
    try:
        return _open(settings.url, settings, wall)
    except ValueError as expected:
        raise urls.bad_url(settings.url, str(expected)) from None


def _open(url: str, settings: Settings, wall: ReadClock) -> Store:
    scheme = urls.scheme_of(url)
    if scheme in urls.REDIS_SCHEMES:
        from ringid.stores.redis import RedisStore

        return RedisStore(url, settings.namespace, settings.durable, settings.replicas)
    if scheme not in urls.STORE_SCHEMES:
        stores = "redis://, postgresql://, mysql://, sqlite:/// or memory://"
        raise ValueError(f"a store ({stores}), not a server, which needs a Client")
    if settings.replicas:
        raise ConfigError(f"replicas is {settings.replicas}, but only Redis has replicas to wait for")
    if dialect := urls.SQL_DIALECTS.get(scheme):
        from ringid.stores.mysql import MysqlStore
        from ringid.stores.postgres import PostgresStore

        kind = MysqlStore if dialect == "mysql" else PostgresStore
        return kind(url, settings.namespace, settings.durable)
    if scheme == "sqlite":
        from ringid.stores.sqlite import SqliteStore

        return SqliteStore(url, settings.namespace, wall)
    from ringid.stores.memory import MemoryStore

    return MemoryStore(url, settings.namespace, wall)
