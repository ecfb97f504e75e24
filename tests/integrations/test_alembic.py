"""`alembic revision --autogenerate` on a database that ringid keeps tables in too."""

import re

import pytest
import sqlalchemy as sa

import ringid
from tests.harness.processes import ROOT
from tests.sync.support import run_program

TABLES = ["leaf_alloc", "ringid", "ringid_history", "ringid_lease", "ringid_serial"]
DRIVERS = {"postgresql:": "postgresql+psycopg:", "mysql:": "mysql+pymysql:", "sqlite:": "sqlite:"}

PROGRAM = """
    import pathlib, sys
    from sqlalchemy import MetaData, Table
    from ringid.integrations.sqlalchemy import id_column

    target_metadata = MetaData()
    Table("orders", target_metadata, id_column("id").column)

    from alembic import command, config

    settings = config.Config("alembic.ini")
    command.init(settings, "migrations")
    env = pathlib.Path("migrations/env.py")
    text = env.read_text().replace("target_metadata = None", "from __main__ import target_metadata")
    env.write_text(text.replace("fileConfig(config.config_file_name)", "pass"))
    settings = config.Config("alembic.ini")
    settings.set_main_option("sqlalchemy.url", sys.argv[1].replace("%", "%%"))
    command.revision(settings, autogenerate=True)
    command.upgrade(settings, "head")
    command.check(settings)
"""


@pytest.mark.parametrize("database", ["sqlite", "postgres", "mariadb"])
def test_autogenerate_drops_none_of_ringids_tables(database, request, tmp_path):
    url = f"sqlite:///{tmp_path}/app.db" if database == "sqlite" else request.getfixturevalue(database).url
    with ringid.SyncSegments(url, timeout=60) as counters:
        counters.create("order")
        first = counters.next_id("order")
    engine = sa.create_engine(re.sub(r"^\w+:", lambda scheme: DRIVERS[scheme[0]], url), poolclass=sa.NullPool)
    others = sa.MetaData()
    for name in [*TABLES[1:], "ringid_fans"]:
        sa.Table(name, others, sa.Column("n", sa.Integer, index=True))
    others.create_all(engine)

    run_program(tmp_path, PROGRAM, arguments=[engine.url.render_as_string(hide_password=False)])

    assert set(sa.inspect(engine).get_table_names()) == {*TABLES, "alembic_version", "orders"}
    (revision,) = (tmp_path / "migrations" / "versions").glob("*.py")
    assert [name for name in TABLES if f"'{name}'" in revision.read_text()] == []
    with ringid.SyncSegments(url, timeout=60) as counters:
        assert counters.next_id("order") > first


def test_those_are_all_the_tables_that_ringid_makes():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "ringid").rglob("*.py"))
    made = set(re.findall(r'(?:sa\.Table\(\s*"|TABLE = "|CREATE TABLE (?:IF NOT EXISTS )?)([a-z_]+)', source))
    assert "leaf_alloc" in made and made <= set(TABLES)
