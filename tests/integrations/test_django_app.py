"""The Django app: where it keeps leases, and what `migrate`, the test runners and the checks do."""

import re
from contextlib import closing
from pathlib import Path

import pytest

from tests.integrations.app_projects import DATABASES, Ledger, describe
from tests.sync.support import leases, states

CASE_COUNT = (Path(__file__).parent / "ledger" / "tests.py").read_text("utf-8").count("def test_")
APPS = ["ledger", "ringid.integrations.django"]
PYTEST = "pytest ledger/tests.py -p pytest_django.plugin"
MIGRATE = """
    manage("makemigrations", "ledger")
    manage("migrate")
"""
WITHOUT_DRIVER = r"""
    import sys
    sys.modules["{}"] = None
    for command in "check", "migrate":
        with pytest.raises(CommandError, match=r"ringid\[{}\]"):
            manage(command)
"""


@pytest.fixture
def ledger(request, tmp_path):
    return Ledger(tmp_path, describe("sqlite", request, tmp_path)[0])


@pytest.mark.parametrize("database", DATABASES)
def test_migrate_prepares_the_database_and_no_command_loses_a_lease_or_a_number(database, request, tmp_path):
    default, url = describe(database, request, tmp_path)
    before = """
        with pytest.raises(ringid.Unavailable, match="manage.py migrate"):
            ringid.configure(timeout=1)
            ringid.next_id()
        ringid.configure()
    """
    after = """
        assert "No changes" in manage("makemigrations")
        with transaction.atomic():  # on SQLite the application now holds its write lock
            connection.cursor().execute("DELETE FROM ledger_receipt")
            first = invoice()
            manage("ringid", "segment", "create", "ticket", "--start", "7")
            assert ringid.next_id(tag="ticket") == 7
        assert ringid.decode(first.pk).time.timestamp() < time.time() + 1 and not is_fenced()
        assert ringid.Serial("INV-%Y-{n:05}").next(date=datetime.date(2025, 1, 1)) == "INV-2025-00002"
        assert re.search("ok +store", manage("ringid", "doctor"))
        assert manage("ringid", "serial", "next", "A{n}") + ringid.Serial("A{n}").next() == "A1\\nA2"

        manage("dumpdata", output="all.json")
        manage("dumpdata", "ledger", output="rows.json")
        assert set(re.findall(r"ringid\\.\\w+", open("all.json").read())) == {"ringid.serialcounter"}
        assert invoice().number == "INV-2025-00003"
        manage("loaddata", "all.json")
        assert invoice().number == "INV-2025-00004"
        for dump, number in ("all.json", "INV-2025-00003"), ("rows.json", "INV-2025-00002"):
            manage("flush", interactive=False)
            manage("loaddata", dump)
            assert invoice().number == number

        manage("migrate", "ringid", "zero")
        assert namespace()["workers"][0]["state"] == "held"
        manage("migrate")
        assert invoice().number == "INV-2025-00003" and not is_fenced()
        assert ringid.next_id(tag="ticket") == 8
    """
    wiped = """
        ringid.close()
        if connection.vendor == "sqlite":
            os.remove("project.db-ringid")
        else:
            connection.cursor().execute("DROP TABLE ringid_lease")
        manage("migrate", "ringid", "zero")
        manage("migrate")
        assert is_fenced()
    """
    Ledger(tmp_path, default).run("import os, re", before, MIGRATE, after, wiped)
    assert leases(url) == []


def test_a_project_that_had_ids_before_it_had_the_app_is_fenced(ledger):
    with_app, ledger.settings = ledger.settings, ledger.settings | {"INSTALLED_APPS": ["orders"]}
    (ledger.folder / "orders" / "migrations").mkdir(parents=True)
    (ledger.folder / "orders" / "migrations" / "__init__.py").touch()
    (ledger.folder / "orders" / "migrations" / "0001_initial.py").write_text(
        "from django.db import migrations\nfrom ringid.integrations.django import IdField\n"
        "class Migration(migrations.Migration):\n"
        "    operations = [migrations.CreateModel('Order', [('id', IdField())])]\n"
    )
    ledger.command("django migrate")
    ledger.settings = with_app | {"INSTALLED_APPS": [*APPS, "orders"]}
    ledger.run(MIGRATE, "assert is_fenced()")


def test_only_the_settings_and_configure_choose_the_store(ledger, redis_server):
    ledger.settings["RINGID"] = {"url": redis_server.url, "layout": "js53", "worker_pool": [3, 4]}
    program = f"""
        import os
        assert invoice().pk < 2**53 and not is_fenced()
        assert ringid.decode(manage("ringid", "next").strip()).worker in (3, 4)
        ringid.close()

        for name, value in ("URL", "memory://"), ("NAMESPACE", "other"), ("SEGMENTS_URL", "sqlite:///c.db"):
            os.environ[f"RINGID_{{name}}"] = value
            with pytest.raises(ringid.ConfigError, match=rf"RINGID_{{name}}.*RINGID\\['{{name.lower()}}'\\]"):
                ringid.next_id()
            with pytest.raises(CommandError, match="ringid.E001"):
                manage("check")
            del os.environ[f"RINGID_{{name}}"]
        os.environ["RINGID_URL"] = "{redis_server.url}"
        manage("check")

        for wrong, cause in [
            ({{"url": None}}, "is empty"), ({{"database": "ids"}}, "an alias"),
            ({{"URL": "x"}}, "no setting"), ("redis://", "not a dict"),
        ]:
            os.environ.pop("RINGID_URL", None)
            settings.RINGID = wrong
            with pytest.raises(CommandError, match=cause):
                manage("check")

        settings.RINGID = {{"url": "memory://"}}
        manage("check")
        with pytest.raises(CommandError, match="ringid.E002"):
            manage("check", deploy=True)

        os.environ["RINGID_URL"] = "redis://127.0.0.1:1"
        ringid.configure(f"sqlite:///{{os.getcwd()}}/chosen.db")
        assert ringid.next_id() > 2**53 and os.path.exists("chosen.db")
    """
    ledger.run(MIGRATE, program)
    assert states(redis_server.url, layout="js53") == {"released"}


def test_leases_go_to_the_alias_that_is_named_and_numbers_to_the_rows_database(ledger, request, postgres):
    other, url = describe("postgres", request, ledger.folder)
    ledger.settings["DATABASES"]["other"] = other
    ledger.settings["RINGID"] = {"database": "other"}
    program = """
        assert [invoice().number, invoice().number] == ["INV-2025-00001", "INV-2025-00002"]
        manage("migrate", database="other")
        assert Invoice.objects.using("other").create(issued_on="2025-01-01").number == "INV-2025-00001"
        assert not is_fenced()
    """
    ledger.run(MIGRATE, program)
    assert states(url) == {"released"}
    assert not list(ledger.folder.glob("*-ringid"))


def test_postgres_options_are_honoured_or_refused_by_name(request, tmp_path, postgres):
    postgres.execute("CREATE SCHEMA IF NOT EXISTS shop AUTHORIZATION app")
    request.addfinalizer(lambda: postgres.execute("DROP SCHEMA shop CASCADE"))
    default, _ = describe("postgres", request, tmp_path)
    (tmp_path / "pgpass").write_text(f"*:*:*:*:{default.pop('PASSWORD')}\n")
    (tmp_path / "pgpass").chmod(0o600)
    default["OPTIONS"] = {
        "options": "-c search_path=shop",
        "assume_role": "app",
        "passfile": str(tmp_path / "pgpass"),
        "connect_timeout": 30,
        "isolation_level": 2,
        "server_side_binding": True,
    }
    program = """
        invoice()
        for name, value, cause in ("sslmode", "require", "SSL"), ("hostaddr", "127.0.0.1", "hostaddr"):
            ringid.close()
            connection.settings_dict["OPTIONS"][name] = value
            with pytest.raises(ringid.ConfigError, match=cause):
                ringid.next_id()
    """
    ledger = Ledger(tmp_path, default)
    ledger.run(MIGRATE, program)
    ledger.run(WITHOUT_DRIVER.format("asyncpg", "postgres"))
    tables = postgres.execute("SELECT schemaname, tableowner FROM pg_tables WHERE tablename LIKE 'ringid%'")
    assert set(tables) == {("shop", "app")}


def test_mysql_options_are_honoured_or_refused_by_name(request, tmp_path, mariadb):
    default, _ = describe("mariadb", request, tmp_path)
    default["OPTIONS"] = {"charset": "utf8mb4", "init_command": "SET sql_mode='STRICT_TRANS_TABLES'"}
    program = """
        import sys, trustme
        trustme.CA().cert_pem.write_to_path("ca.pem")
        usual = connection.settings_dict["OPTIONS"]
        for options, cause in [
            ({"ssl": {"ca": "ca.pem"}}, "TLS"), ({"ssl": {"cipher": "AES"}}, "ssl_cipher"),
            ({"named_pipe": True}, "named_pipe"),
        ]:
            connection.settings_dict["OPTIONS"] = options
            with pytest.raises(ringid.ConfigError, match=cause):
                ringid.next_id()
            ringid.close()
        connection.settings_dict["OPTIONS"] = usual
        invoice()
    """
    ledger = Ledger(tmp_path, default)
    ledger.run(MIGRATE, program)
    ledger.run(WITHOUT_DRIVER.format("aiomysql", "mysql"))


@pytest.mark.parametrize(
    ("database", "commands"),
    [
        ("sqlite", [f"{PYTEST} -p xdist.plugin -n 2"]),
        ("postgres", ["django test --keepdb", "django test --keepdb", "django test --noinput --parallel 2"]),
        ("mariadb", [f"{PYTEST} --no-migrations"]),
    ],
    ids=DATABASES,
)
def test_a_projects_tests_need_no_setting_and_touch_no_other_store(database, commands, request, tmp_path):
    default, _ = describe(database, request, tmp_path)
    (temporary := tmp_path / "temporary").mkdir()
    ledger = Ledger(tmp_path, default, RINGID={"url": f"sqlite:///{tmp_path}/real.db"})
    for command in commands:
        env = {"TMPDIR": str(temporary), "RINGID_CREATE": "false", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        output = ledger.command(command, **env)
        assert re.search(rf"Ran {CASE_COUNT} tests|= {CASE_COUNT} passed in", output), output
    assert not [*tmp_path.glob("real.db*"), *tmp_path.glob("*-ringid"), *temporary.glob("ringid*")]
    if database != "sqlite":
        with closing(request.getfixturevalue(database).connect()) as db, db.cursor() as cursor:
            cursor.execute("SHOW DATABASES" if database == "mariadb" else "SELECT datname FROM pg_database")
            assert not [name for (name,) in cursor if name.startswith("test_")]
            cursor.execute("SELECT 1 FROM information_schema.tables WHERE table_name LIKE 'ringid%'")
            assert not cursor.fetchall()


def test_a_shell_that_sets_up_the_test_environment_still_leases_for_its_real_database(ledger):
    program = """
        from django.test.utils import setup_test_environment
        setup_test_environment()
        worker = ringid.decode(ringid.next_id()).worker  # before the first query
        connection.ensure_connection()
        assert [each["worker"] for each in namespace()["workers"] if each["state"] == "held"] == [worker]
        assert namespace()["store"].endswith("project.db-ringid")
    """
    ledger.run(MIGRATE)
    ledger.run(program)


def test_a_test_worker_that_ends_leaves_the_store_to_the_others(ledger):
    program = """
        import multiprocessing.pool, django.test.runner
        django.test.runner.DiscoverRunner().setup_test_environment()
        first = ringid.next_id(tag="ticket")
        worker = multiprocessing.get_context("fork").Process(target=ringid.next_id)
        worker.start()
        worker.join()
        ringid.close()
        assert worker.exitcode == 0 and ringid.next_id(tag="ticket") > first and ringid.next_id()
    """
    ledger.run(program, PYTHONWARNINGS="ignore::DeprecationWarning")


def test_the_app_alone_makes_each_api_framework_write_strings(ledger):
    program = """
        from ninja.orm import create_schema
        from rest_framework.serializers import ModelSerializer

        class Plain(ModelSerializer):
            class Meta:
                model, fields = Invoice, ["id"]

        assert Plain(Invoice(id=5)).data == {"id": "5"}
        assert create_schema(Invoice, fields=["id"]).from_orm(Invoice(id=5)).model_dump_json() == '{"id":"5"}'
        assert "ringid.integrations.filters" in sys.modules
    """
    ledger.run("import sys", program, LEDGER_APIS="1")


def test_the_build_tool_called_ninja_is_not_taken_for_the_framework(ledger):
    (ledger.folder / "ninja").mkdir()
    (ledger.folder / "ninja" / "__init__.py").touch()
    ledger.command("django check", LEDGER_APIS="1")


def test_the_checks_name_fields_that_would_fail(ledger):
    (ledger.folder / "notes").mkdir()
    (ledger.folder / "notes" / "models.py").write_text("""
import ringid
from django.contrib.contenttypes.fields import GenericForeignKey, GenericRelation
from django.db import models
from taggit.managers import TaggableManager
from ringid.integrations.django import IdModel, SerialField

def generic(name, column):
    kind = models.ForeignKey("contenttypes.ContentType", models.CASCADE)
    fields = {"content_type": kind, "object_id": column, "target": GenericForeignKey()}
    return type(name, (models.Model,), fields | {"__module__": __name__})

Wide, Loose = generic("Wide", models.BigIntegerField()), generic("Loose", models.PositiveIntegerField())
Narrow, Other = generic("Narrow", models.IntegerField()), generic("Other", models.IntegerField())

class Post(IdModel):
    tags, wide, narrow = TaggableManager(), GenericRelation(Wide), GenericRelation(Narrow)
    old = models.CharField(max_length=20, default=ringid.Serial("A{n}").next)
    undated = SerialField("A%Y{n}", date_from="old")

class Plain(models.Model):
    other = GenericRelation(Other)
""")
    ledger.settings["INSTALLED_APPS"] = [*APPS, "django.contrib.contenttypes", "taggit", "notes"]
    output = ledger.run("with pytest.raises(CommandError) as error: manage('check')", "print(error.value)")
    assert dict(re.findall(r"([\w.]+): \(ringid\.(\w+)\)", output)) == {
        "taggit.TaggedItem.object_id": "E004",
        "notes.Narrow.object_id": "E004",
        "notes.Loose.object_id": "W001",
        "notes.Post.old": "E003",
        "notes.Post.undated": "E006",
    }


@pytest.mark.parametrize("database", DATABASES)
def test_fill_ids_numbers_old_rows_by_their_dates_after_those_that_have_one(database, request, tmp_path):
    program = """
        from django.db import migrations, models
        from django.db.migrations.state import ProjectState
        from ringid.integrations.django import FillIds, SerialField

        def apply(state, *operations):
            migration = migrations.Migration("step", "old")
            migration.operations, migration.atomic = operations, False
            with connection.schema_editor(atomic=False) as editor:
                return migration.apply(state, editor)

        manage("migrate", "ringid")
        columns = [("id", models.AutoField(primary_key=True)), ("day", models.DateField())]
        state = apply(ProjectState(), migrations.CreateModel("Bill", columns))
        Bill = state.apps.get_model("old", "Bill")
        days = ["2025-03-01", "2024-01-01", "2025-02-01", "2025-02-01", "2025-01-01"]
        Bill.objects.bulk_create(Bill(day=day) for day in days)
        field = SerialField("%Y/{n}", date_from="day", null=True)
        state = apply(state, migrations.AddField("bill", "number", field))
        state.apps.get_model("old", "Bill").objects.filter(pk=5).update(number="2025/7")
        state = apply(
            state,
            FillIds("bill", "number", batch_size=2),
            migrations.AlterField("bill", "number", SerialField("%Y/{n}", date_from="day")),
        )
        rows = state.apps.get_model("old", "Bill").objects
        rows.create(day="2025-01-01")
        print(*rows.order_by("pk").values_list("number", flat=True))
    """
    output = Ledger(tmp_path, describe(database, request, tmp_path)[0]).run(program)
    assert output == "2025/10 2024/1 2025/8 2025/9 2025/7 2025/11\n"
