"""Django keeps its settings per process, so the project in shop/ runs in processes of its own."""

import json
import shutil
from pathlib import Path

import pytest

from tests.harness.databases import NAME, PASSWORD
from tests.sync.support import GENE_LAYOUT, run_program

PRELUDE = """
    import contextlib, sys, django, ringid
    from django.core.management import call_command
    django.setup()
    from shop.models import Customer, Order
"""


@pytest.fixture(params=["sqlite3", "postgresql"])
def run(request, tmp_path):
    database = {"ENGINE": f"django.db.backends.{request.param}", "NAME": str(tmp_path / "shop.db")}
    if request.param == "postgresql":
        port = request.getfixturevalue("postgres").port
        database |= {"NAME": NAME, "USER": NAME, "PASSWORD": PASSWORD, "HOST": "127.0.0.1", "PORT": port}
    shutil.copytree(Path(__file__).parent / "shop", tmp_path / "shop")
    env = {"DJANGO_SETTINGS_MODULE": "shop.settings", "SHOP_DATABASE": json.dumps(database)}
    return lambda program, **more: run_program(tmp_path, PRELUDE, program, **env, **more)


def test_a_project_moves_from_auto_increment_keys_and_passes_its_cases(run):
    before = """
        call_command("makemigrations", "shop")
        call_command("migrate")
        Order.objects.create(id=1, receipt=1, customer=Customer.objects.create(name="old"))
    """
    run(before, SHOP_BEFORE_RINGID="1")
    after = f"""
        # None of these has a store.
        call_command("check", fail_level="WARNING")
        call_command("makemigrations", interactive=False)
        call_command("migrate")
        call_command("makemigrations", check=True)

        ringid.configure("memory://", layout="{GENE_LAYOUT}")
        new = Order.objects.create(customer=Customer.objects.create(name="new")).customer_id
        assert list(Order.objects.order_by("id").values_list("customer__id", flat=True)) == [1, new]
        assert new > 2**53
        with contextlib.redirect_stderr(sys.stdout), contextlib.suppress(SystemExit):
            call_command("test", "shop.cases", interactive=False)
    """
    output = run(after)
    assert "Alter field id on customer" in output
    assert "Ran 9 tests" in output and "\nOK\n" in output, output
