"""The guide's migrations, as they are printed there. `RECIPE_ROWS=1000000` sets the size of each table."""

import os
from functools import partial

import pytest

from tests.harness.processes import ROOT
from tests.harness.run_page import python_blocks
from tests.integrations.app_projects import DATABASES
from tests.integrations.django_projects import copy_project

ROWS = int(os.environ.get("RECIPE_ROWS", 1200))  # more than a batch

MODELS = f"""
    import os, time
    from datetime import UTC, datetime, timedelta
    from django.db import connection
    from django.db.models import F
    from crm.models import Customer, Member, Order

    ROWS = {ROWS}
    START = datetime(2024, 1, 1, tzinfo=UTC)

    def crash_at(count, words):
        '''End the process, with no clean-up, at the `count`th statement that has these words.'''
        def wrapper(execute, sql, *rest):
            nonlocal count
            count -= words in sql.replace('"', "").replace("`", "")
            return execute(sql, *rest) if count else os._exit(0)
        connection.execute_wrappers.append(wrapper)

    def is_analysed(table, column):
        '''If not, PostgreSQL reads the whole table for each batch.'''
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM pg_stats WHERE tablename = %s AND attname = %s", [table, column])
            return bool(cursor.fetchall())
"""
OLD_ROWS = """
    call_command("makemigrations", "crm")
    call_command("migrate")
    times = {n: START + timedelta(seconds=n // 3) for n in range(1, ROWS + 1)}
    Customer.objects.bulk_create((Customer(id=n, was=n, created=at) for n, at in times.items()), 10_000)
    orders = (Order(customer_id=n, customer_was=n, created=at) for n, at in times.items())
    Order.objects.bulk_create(orders, 10_000)
    sponsor = Member(id=1, was=1, created=times[1])
    sponsor.save()
    Member(id=ROWS, was=ROWS, created=times[ROWS], sponsor=sponsor).save()
    sponsor.friends.add(ROWS)
"""
LOOSE_REFERENCES = """
    from django.contrib.admin.models import LogEntry
    from django.contrib.auth.models import User
    from crm.models import Note, Regular, Tag

    user = User.objects.create(id=1)  # the same key, in a table that does not change
    for row in (user, sponsor, Regular.objects.get(id=ROWS), Customer(id=ROWS + 1)):  # the last is deleted
        LogEntry.objects.log_actions(user.id, [row], 1)
    Tag.objects.bulk_create([Tag(target=user), Tag(target=Order.objects.get(customer_was=2))])
    Note.objects.create(target=sponsor)
"""
CONSISTENT = """
    from django.contrib.admin.models import LogEntry
    from crm.models import Note, Tag

    connection.check_constraints()
    assert Order.objects.filter(customer__was=F("customer_was")).count() == ROWS
    assert Member.objects.get(sponsor__was=1).friends.get().was == 1
    user, member, regular, deleted = LogEntry.objects.order_by("id")
    assert (user.object_id, deleted.object_id) == ("1", str(ROWS + 1))
    assert (member.get_edited_object().was, regular.get_edited_object().was) == (1, ROWS)
    user, order = (tag.target for tag in Tag.objects.order_by("id"))
    assert (user.id, order.customer_was) == (1, 2)
    assert Note.history.get().instance.target.was == 1
    for past in Member.history.all():
        assert past.id == past.customer_ptr_id == Member.objects.get(was=past.was).id
"""


def recipe(word):
    (block,) = (block for block in python_blocks(ROOT / "docs/guide/frameworks.md") if f"{word}(" in block)
    return block


def project(database, request, folder, *more, **env):
    run = copy_project("crm", database, request, folder, MODELS, timeout=150 + ROWS / 100)
    run(OLD_ROWS, *more, **env)
    return partial(run, **env)


@pytest.mark.parametrize("database", DATABASES)
def test_the_recipe_replaces_keys_and_resumes_after_a_crash(database, request, tmp_path):
    run = project(database, request, tmp_path, LOOSE_REFERENCES, CRM_LOOSE_REFERENCES="1")
    (tmp_path / "recipe.py").write_text(recipe("ReplaceKeys"))
    crash = """
        call_command("makemigrations", name="id_fields", interactive=False)
        os.rename("recipe.py", "crm/migrations/0003_replace_keys.py")
        crash_at(2, "UPDATE crm_order SET customer_id")  # the second batch, after its parents have changed
        call_command("migrate")
    """
    run(crash, CRM_CHANGE="keys")
    resume = """
        assert Customer.objects.filter(id__gt=ROWS).count() == 1000
        assert connection.vendor != "postgresql" or is_analysed("crm_order", "customer_id")
        began = time.monotonic()
        if connection.vendor != "sqlite":  # whose integers all have 64 bits
            import pytest
            with pytest.raises(ringid.InvalidRequest, match="crm.Tag.key cannot hold an ID: widen"):
                call_command("migrate", verbosity=0)
            widen = "ALTER key TYPE bigint" if connection.vendor == "postgresql" else "MODIFY `key` bigint"
            connection.cursor().execute(f"ALTER TABLE crm_tag {widen}")
        call_command("migrate", verbosity=0)
        print(f"the migration took {time.monotonic() - began:.0f} s")
        call_command("makemigrations", check=True, verbosity=0)
        if connection.vendor == "postgresql":  # the 32-bit keys grew, and kept their sequence
            assert connection.introspection.get_sequences(connection.cursor(), "crm_order")
    """
    moved = """
        layout = ringid.Layout.parse("default")
        customers = Customer.objects.order_by("id").values_list("id", "created", "old_id", "was")
        for n, (id, created, old_id, was) in enumerate(customers, 1):
            assert (id, old_id, was) == (layout.id_at(created, n), n, n)
        assert all(layout.decode(id).time == at for id, at in Order.objects.values_list("id", "created"))
        with connection.cursor() as cursor:
            cursor.execute("SELECT old_key, id FROM crm_order_old_keys")
            assert dict(cursor.fetchall()) == dict(Order.objects.values_list("customer_was", "id"))
        Member.history.earliest().instance.save()
        assert (Customer.objects.count(), Member.objects.count()) == (ROWS, 2)
        ringid.configure("memory://")
        new = Customer.objects.create(was=0)
        assert Order.objects.create(customer=new, customer_was=0, created=START) == Order.objects.latest("id")
    """
    print(run(CONSISTENT, resume, CONSISTENT, moved, CRM_CHANGE="keys"))


@pytest.mark.parametrize("database", DATABASES)
def test_the_recipe_adds_an_id_to_a_table_with_rows(database, request, tmp_path):
    run = project(database, request, tmp_path)
    migration = "from ringid.integrations.django import IdField\n" + recipe("FillIds")
    migration += "class Migration(migrations.Migration):\n"
    migration += "    dependencies, operations = [('crm', '0001_initial')], operations\n"
    (tmp_path / "crm/migrations/0002_number.py").write_text(migration)
    program = """
        call_command("sqlmigrate", "crm", "0002")
        call_command("migrate")
        call_command("makemigrations", check=True)
        assert connection.vendor != "postgresql" or is_analysed("crm_customer", "number")
        Customer.objects.create(id=ROWS + 1, was=ROWS + 1)
        assert [row.was for row in Customer.objects.order_by("number")] == [*range(1, ROWS + 2)]
        assert Customer.objects.earliest("number").number > 2**53
        call_command("migrate", "crm", "0001")
    """
    run(program, CRM_CHANGE="number", RINGID_URL="memory://")


def test_times_from_a_column(request, tmp_path):
    """The times are local, one is missing, and on this layout many rows ask for the same ID."""
    run = project("sqlite", request, tmp_path)
    migration = """
from django.db import migrations
from ringid.integrations.django import FillIds, IdField

class Migration(migrations.Migration):
    atomic = False
    dependencies = [("crm", "{}")]
    operations = [{}]
"""
    add = 'migrations.AddField("customer", "number", IdField(primary_key=False, unique=True, null=True))'
    fill = 'FillIds("customer", "number", time_from="created", batch_size=10)'
    (tmp_path / "crm/migrations/0002_add.py").write_text(migration.format("0001_initial", add))
    (tmp_path / "crm/migrations/0003_fill.py").write_text(migration.format("0002_add", fill))
    program = """
        import pytest
        Customer.objects.filter(id__lte=40).update(created="2023-06-01 08:00")
        Customer.objects.filter(id=25).update(created=None)
        with pytest.raises(ringid.InvalidRequest, match="crm.Customer with the key 25: time is None"):
            call_command("migrate")
        done = dict(Customer.objects.filter(number__gt=0).values_list("id", "number"))
        assert len(done) == 20

        Customer.objects.filter(id=25).update(created="2023-06-01 08:00")
        call_command("migrate")
        numbers = dict(Customer.objects.values_list("id", "number"))
        assert done.items() <= numbers.items() and None not in numbers.values()
        layout, midnight = ringid.Layout.parse(os.environ["RINGID_LAYOUT"]), datetime(2023, 6, 1, tzinfo=UTC)
        for key in range(1, 41):
            assert numbers[key] == layout.id_at(midnight + timedelta(milliseconds=(key - 1) // 8), key)

        call_command("squashmigrations", "crm", "0003", interactive=False)
        call_command("migrate", check_unapplied=True)  # the operation was written in a form that loads
    """
    run(program, CRM_CHANGE="number", CRM_LOCAL_TIMES="1", RINGID_LAYOUT="time=41,worker=1,sequence=2")


@pytest.mark.parametrize("sequence", ["kept", "dropped"])
def test_old_and_new_code_insert_side_by_side_on_the_way_in_and_out(sequence, request, tmp_path):
    run = project("postgres", request, tmp_path, CRM_KEYS="BigAutoField")
    program = f"""
        from django.db.migrations.loader import MigrationLoader
        OldOrder = MigrationLoader(None).project_state(("crm", "0001_initial")).apps.get_model("crm", "Order")

        def insert_by_both():
            old, new = (kind.objects.create(**ROW).id for kind in (OldOrder, Order))
            assert ROWS < old < ROWS + 9 and new > 2**53

        ROW = dict(customer_id=1, customer_was=1, created=START)
        call_command("makemigrations", name="id_fields", interactive=False)
        call_command("sqlmigrate", "crm", "0002")
        call_command("migrate")
        insert_by_both()
        if "{sequence}" == "dropped":
            connection.cursor().execute("ALTER TABLE crm_order ALTER id DROP IDENTITY")
        call_command("migrate", "crm", "0001")
        insert_by_both()
        call_command("migrate")
        insert_by_both()
    """
    run(program, CRM_CHANGE="keys", RINGID_URL="memory://")
