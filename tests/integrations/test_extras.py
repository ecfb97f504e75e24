import re
import tomllib

from tests.harness.processes import ROOT
from tests.sync.support import run_program


def test_a_missing_package_names_its_extra(tmp_path):
    program = """
        import sys
        from importlib import import_module
        import ringid

        for name in "sqlalchemy django rest_framework pydantic cryptography uuid_utils".split():
            sys.modules[name] = None
        for name in ("sqlalchemy", "django", "drf", "pydantic"):
            try:
                import_module(f"ringid.integrations.{name}")
            except ImportError as error:
                print(error)
        ringid.PublicId("ord").encode(1)
        for call in (lambda: ringid.PublicId("ord", keys=bytes(32)), ringid.uuid7):
            try:
                call()
            except ringid.ConfigError as error:
                print(error)
    """
    extras = re.findall(r"ringid\[(\w+)\]", run_program(tmp_path, program))
    assert extras == ["sqlalchemy", "django", "drf", "pydantic", "crypto", "uuid"]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert set(extras) <= project["optional-dependencies"].keys()
