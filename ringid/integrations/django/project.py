"""ringid's settings in a Django project, from `RINGID` and `DATABASES`.

The environment cannot choose the store, since a job that lacked a variable would start a second ID space.
"""

import os
from typing import Any
from urllib.parse import quote, unquote, urlencode, urlsplit

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connections

from ringid import configured
from ringid._util import urls, values
from ringid.configured import Arguments
from ringid.errors import ConfigError
from ringid.integrations.django import testing

# These shape the application's own queries, and not where or how it connects.
_IGNORED = (
    *("context", "cursor_factory", "conv", "client_flag", "use_unicode", "autocommit"),
    *("init_command", "sql_mode", "local_infile", "compress"),
)
_DEFAULT_PORTS = {"postgresql": 5432, "mysql": 3306}


def arguments(given: Arguments) -> Arguments:
    """The supplier of `ringid.configured`. What `configure` was `given` overrides the result."""
    own = {name: value for name, value in _own().items() if value not in (None, "") and name != "database"}
    if is_private():
        return own | testing.arguments()
    if "url" in _own().keys() - own.keys() - given.keys():
        raise ConfigError("RINGID['url'] is empty: name the store, or leave the key out to use the database")
    url = _database_url(database())
    own = {"url": url, "segments_url": url, "namespace": "default"} | own
    for name in {"url", "segments_url", "namespace"} - given.keys():
        variable = f"RINGID_{name.upper()}"
        if (text := values.unquote(os.environ.get(variable, ""))) and _place(text) != _place(own[name] or ""):
            raise ConfigError(
                f"{variable} is set, and the project's settings name something else, so a process without "
                f"it would repeat IDs: move it into the settings, as RINGID['{name}']"
            )
    if not (own | given)["url"]:
        raise ConfigError(f"ringid keeps no leases in this {database().vendor} database: set RINGID['url']")
    is_made_by_migrate = "url" not in given and urls.scheme_of(own["url"]) != "memory"
    return {"create": False} | own if is_made_by_migrate else own


def database() -> Any:
    if (alias := _own().get("database") or DEFAULT_DB_ALIAS) not in connections:
        raise ConfigError(f"RINGID['database'] is {values.show(alias)}: expected an alias in DATABASES")
    return connections[alias]


def serial_connection() -> Any:
    """Where a connection of ringid's own would wait for the application's, or outlive the test database."""
    if configured.given.get("segments_url"):
        return None
    is_in_own_file = database().vendor == "sqlite" and not _own().get("segments_url")
    return database() if is_in_own_file or testing.is_on() else None


def is_private() -> bool:
    """Whether the rows end with this test run or process, so that the leases may too."""
    in_memory = (each.vendor == "sqlite" and each.is_in_memory_db() for each in connections.all())
    return testing.is_on() or ("url" not in _own() and all(in_memory))


def file_of(connection: Any) -> str:
    """The path of a SQLite database, which is the same through any link."""
    name = os.fspath(connection.settings_dict["NAME"])
    return str(os.path.realpath(unquote(urlsplit(name).path) if name.startswith("file:") else name))


def _own() -> Arguments:
    if not isinstance(own := getattr(settings, "RINGID", {}), dict):
        raise ConfigError("RINGID is not a dict: expected one such as {'url': 'redis://localhost'}")
    return own


def _database_url(connection: Any) -> str | None:
    """Options go into the URL under their own names, so one that cannot be honoured is refused by name."""
    if connection.vendor == "sqlite" and not connection.is_in_memory_db():
        return f"sqlite:///{file_of(connection)}-ringid"  # the application's write lock would block a lease
    if connection.vendor not in _DEFAULT_PORTS:
        return None
    options = connection.get_connection_params()
    options["role"] = connection.settings_dict["OPTIONS"].get("assume_role")
    if (tls := options.pop("ssl", None)) and isinstance(tls, dict):  # MySQL's
        checks_name = tls.get("check_hostname", connection.Database.__name__ == "pymysql")
        mode = "verify_identity" if checks_name else "verify_ca"
        options = {"ssl_mode": mode if tls.get("ca") else "required"} | options
        options |= {f"ssl_{name}": value for name, value in tls.items() if name != "check_hostname"}
    elif tls:
        options["ssl"] = tls
    options = {name: value for name, value in options.items() if name not in _IGNORED and value is not None}
    keys = "user", "password", "database" if connection.vendor == "mysql" else "dbname"
    user, password, name = (quote(str(options.pop(key, "")), safe="") for key in keys)
    address = ""  # a list of hosts or a socket's folder stays an option
    if not {",", "/"} & set(f"{options.get('host')}{options.get('port')}"):
        address = urls.format_address((options.pop("host", ""), options.pop("port", ""))).removesuffix(":")
    return f"{connection.vendor}://{user}:{password}@{address}/{name}?{urlencode(options)}".removesuffix("?")


def _place(url: str) -> tuple[object, ...]:
    """What a URL leads to, whatever its login and options."""
    scheme, parts = urls.SQL_DIALECTS.get(urls.scheme_of(url), urls.scheme_of(url)), urlsplit(url)
    return scheme, parts.netloc.rpartition("@")[2].removesuffix(f":{_DEFAULT_PORTS.get(scheme)}"), parts.path
