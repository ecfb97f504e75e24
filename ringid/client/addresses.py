"""Where the servers are, whom to trust for TLS, and the token. A client and the load tool read them alike."""

import re
import ssl

from ringid._util import files, urls
from ringid._util.values import show
from ringid.errors import ConfigError
from ringid.settings import Settings


def servers_in(url: str, default_port: int) -> list[urls.Address]:
    """The hosts of `scheme://a:1,b:2`. Each may repeat the scheme, or end in a slash."""
    scheme = urls.scheme_of(url)
    hosts = re.sub(rf"(?i){re.escape(scheme)}://|/+(?=\s*(,|$))", "", url)
    try:
        if re.search("[@/?]", hosts):
            raise ValueError(
                f"{scheme}://HOST:PORT,HOST:PORT, with any token in the token setting or RINGID_TOKEN"
            )
        return urls.read_addresses(hosts, default_port)
    except ValueError as error:
        raise urls.bad_url(url, str(error)) from None


def trusting(tls_ca: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=tls_ca)
    except OSError as error:
        raise ConfigError(f"tls_ca is {show(tls_ca)}: {error.strerror}") from None


def token_of(settings: Settings) -> str | None:
    """Read for each new connection, since the token in a file may be replaced."""
    try:
        return files.read_secret(settings.token_file).strip() if settings.token_file else settings.token
    except ValueError as error:
        raise ConfigError(f"token_file {error}") from None
