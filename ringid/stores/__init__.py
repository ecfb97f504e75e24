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
    scheme = urls.scheme_of(settings.url)
    if scheme in urls.REDIS_SCHEMES:
        from ringid.stores.redis import RedisStore

        return RedisStore(settings.url, settings.namespace, settings.durable, settings.replicas)
    if scheme not in urls.STORE_SCHEMES:
        stores = "redis://, postgresql://, mysql://, sqlite:/// or memory://"
        raise urls.bad_url(settings.url, f"a store ({stores}), not a server, which needs a Client")
    if settings.replicas:
        raise ConfigError(f"replicas is {settings.replicas}, but only Redis has replicas to wait for")
    if dialect := urls.SQL_DIALECTS.get(scheme):
        return _open_database(dialect, settings.url, settings)
    if scheme == "sqlite":
        from ringid.stores.sqlite import SqliteStore

        return SqliteStore(settings.url, settings.namespace, wall)
    from ringid.stores.memory import MemoryStore

    return MemoryStore(settings.url, settings.namespace, wall)


def _open_database(dialect: str, url: str, settings: Settings) -> Store:
    from ringid.stores.mysql import MysqlStore
    from ringid.stores.postgres import PostgresStore

    try:
        return (MysqlStore if dialect == "mysql" else PostgresStore)(
            url, settings.namespace, settings.durable
        )
    except ValueError as error:
        raise urls.bad_url(url, str(error)) from None
