import re
from pathlib import Path

import pytest

from tests.integrations.app_projects import DATABASES
from tests.integrations.django_projects import copy_project
from tests.sync.support import GENE_LAYOUT

CASES = Path(__file__).parent / "shop" / "cases"


def check_all_passed(output, *modules):
    count = sum((CASES / f"{module}.py").read_text().count("def test_") for module in modules)
    assert f"Ran {count} test" in output and "\nOK\n" in output, output


@pytest.mark.parametrize("database", DATABASES)
def test_a_project_moves_from_auto_increment_keys_and_passes_its_cases(database, request, tmp_path):
    run = copy_project("shop", database, request, tmp_path)
    before = """
        from shop.models import Customer, Order
        call_command("makemigrations", "shop")
        call_command("migrate", run_syncdb=True)
        Order.objects.create(id=1, receipt=1, customer=Customer.objects.create(name="old"))
    """
    run(before, SHOP_BEFORE_RINGID="1")
    after = f"""
        from shop.models import Customer, Order
        # None of these has a store.
        call_command("check", fail_level="WARNING")
        call_command("makemigrations", interactive=False)
        call_command("migrate", run_syncdb=True)
        call_command("makemigrations", check=True)

        ringid.configure("memory://", layout="{GENE_LAYOUT}")
        new = Order.objects.create(customer=Customer.objects.create(name="new")).customer_id
        assert list(Order.objects.order_by("id").values_list("customer__id", flat=True)) == [1, new]
        assert new > 2**53
        run_cases("shop.cases.keys", "shop.cases.public", "shop.cases.drf")
    """
    output = run(after)
    assert "Alter field id on customer" in output
    check_all_passed(output, "keys", "public", "drf")
    migrations = "".join(path.read_text() for path in (tmp_path / "shop" / "migrations").glob("*.py"))
    assert set(re.findall(r"ringid[\w.]+\(", migrations)) == {"ringid.integrations.django.IdField("}
    assert "public" not in migrations.lower()


@pytest.mark.parametrize("module", ["filters", "ninja", "spectacular", "strawberry", "graphene"])
def test_an_api_framework_writes_strings(module, request, tmp_path):
    run = copy_project("shop", "sqlite", request, tmp_path)
    output = run(f'run_cases("shop.cases.{module}")', RINGID_URL="memory://", RINGID_LAYOUT=GENE_LAYOUT)
    check_all_passed(output, module)
