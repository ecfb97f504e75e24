"""The errors that ringid raises, and the one table of their wire codes and HTTP statuses."""


class RingIdError(Exception):
    """The base of every error that ringid raises."""

    code = 1
    http_status = 500


class ConfigError(RingIdError):
    """A setting, or what the store holds, is wrong. Retrying will not help."""

    code = 2


class InvalidRequest(RingIdError, ValueError):
    """An argument of this call is wrong."""

    code = 3
    http_status = 400


class InvalidId(RingIdError, ValueError):
    """The value is not an ID of this layout or codec."""

    code = 4
    http_status = 400


class UnknownTag(RingIdError):
    """No segment counter has this tag."""

    code = 5
    http_status = 404


class Unauthorized(RingIdError):
    """The token is missing, wrong, or not valid for this tag."""

    code = 6
    http_status = 401


class Unavailable(RingIdError):
    """No ID can be issued safely right now. Worth retrying."""

    code = 7
    http_status = 503


class ClockError(Unavailable):
    """The node's clock cannot be trusted right now."""

    code = 8


BY_CODE: dict[int, type[RingIdError]] = {
    kind.code: kind
    for kind in (
        RingIdError,
        ConfigError,
        InvalidRequest,
        InvalidId,
        UnknownTag,
        Unauthorized,
        Unavailable,
        ClockError,
    )
}


def missing_extra(feature: str, extra: str) -> ConfigError:
    return ConfigError(f"{feature} needs the '{extra}' extra: install ringid[{extra}]")
