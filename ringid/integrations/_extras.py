"""Names the extra to install when an integration's framework is missing."""

from importlib.util import find_spec

from ringid.errors import missing_extra


def require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise ModuleNotFoundError(str(missing_extra(f"ringid.integrations.{extra}", extra)), name=module)
