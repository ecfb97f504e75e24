import re
import tomllib

import pytest

from tests.harness.processes import ROOT
from tests.sync.support import run_program

NEEDS = {
    "sqlalchemy": {"sqlalchemy"},
    "sqlmodel": {"sqlmodel", "sqlalchemy", "pydantic"},
    "django": {"django"},
    "drf": {"rest_framework", "django"},
    "filters": {"django_filters", "django"},
    "ninja": {"ninja", "django", "pydantic"},
    "strawberry": {"strawberry_django", "django"},
    "graphene": {"graphene_django", "django"},
    "pydantic": {"pydantic"},
}
FRAMEWORKS = {"alembic", "drf_spectacular"}.union(*NEEDS.values())


def test_a_missing_package_names_its_extra(tmp_path):
    program = """
        import sys
        from importlib import import_module
        import ringid

        for name in sys.argv[1:]:
            sys.modules[name] = None
        for name in "sqlalchemy sqlmodel django drf filters ninja strawberry graphene pydantic".split():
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
    output = run_program(tmp_path, program, arguments=[*FRAMEWORKS, "cryptography", "uuid_utils"])
    extras = re.findall(r"ringid\[(\w+)\]", output)
    assert extras == [*NEEDS, "crypto", "uuid"]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert set(extras) <= project["optional-dependencies"].keys()


@pytest.mark.parametrize("module", NEEDS)
def test_an_integration_needs_no_other_framework(module, tmp_path):
    program = f"""
        import sys
        sys.modules.update(dict.fromkeys(sys.argv[1:]))
        if "django" not in sys.argv:
            from django.conf import settings
            settings.configure()
        import ringid.integrations.{module}
        print("imported")
    """
    assert run_program(tmp_path, program, arguments=FRAMEWORKS - NEEDS[module]) == "imported\n"
