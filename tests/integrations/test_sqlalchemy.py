import asyncio
import signal
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from alembic import autogenerate
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import orm
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Mapped, mapped_column

import ringid
from ringid.integrations.sqlalchemy import id_column, public_id_property
from tests.harness.checks import increasing
from tests.harness.servers import NodeServer
from tests.sync.support import GENE_LAYOUT

pytestmark = pytest.mark.usefixtures("ringid_memory")

USERS = ringid.PublicId("usr", keys=[bytes(32)])
ORDERS = ringid.PublicId("ord")


class Base(orm.DeclarativeBase):
    pass


class User(Base):
    __tablename__ = "users"
    id: Mapped[int] = id_column()
    name: Mapped[str] = mapped_column(default="")
    public_id = public_id_property(USERS)


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = id_column("order_id", gene="user_id")
    user_id: Mapped[int | None] = mapped_column("buyer", sa.ForeignKey("users.id"))
    user: Mapped[User] = orm.relationship()
    public_id = public_id_property(ORDERS)
    public_user = public_id_property(USERS, source="user_id")


class Note(orm.MappedAsDataclass, Base):
    __tablename__ = "notes"
    id: Mapped[int] = id_column(init=False)
    text: Mapped[str]


class Keyed(orm.MappedAsDataclass):
    id: Mapped[int] = id_column(default=None)
    public_id = public_id_property(ORDERS)


class Memo(Keyed, Base):
    __tablename__ = "memos"
    number: Mapped[int] = id_column(primary_key=False, default=None)


EVENTS = sa.Table("events", Base.metadata, id_column("id").column, sa.Column("name", sa.Text))


@pytest.fixture(params=["sqlite", "postgres"])
def engine(request):
    url = "sqlite://"
    if request.param == "postgres":
        url = request.getfixturevalue("postgres").url.replace("postgresql", "postgresql+psycopg")
    engine = sa.create_engine(url)
    yield engine
    engine.dispose()


@pytest.fixture
def session(engine):
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        yield session


def test_every_kind_of_insert_gets_a_key(session):
    session.add_all([User(), User(id=7), note := Note("hello")])
    session.execute(sa.insert(User), [{"name": "a"}, {"name": "b"}])
    session.execute(sa.insert(User).values([{"name": "c"}, {"name": "d"}]))
    session.commit()
    own, *issued = session.scalars(sa.select(User.id).order_by(User.id))
    assert (own, len(issued)) == (7, 5)
    assert min(*issued, note.id) > 2**53


def test_a_dataclass_may_default_to_none(session):
    session.add_all([made := Memo(), given := Memo(id=7, number=8), empty := Memo(id=None)])
    session.commit()
    assert min(made.id, made.number, empty.id) > 2**53
    assert (given.id, given.number, given.public_id) == (7, 8, ORDERS.encode(7))


def test_a_core_table_gets_keys(session):
    session.execute(sa.insert(EVENTS), [{"name": "a"}, {"name": "b"}])
    assert min(session.scalars(sa.select(EVENTS.c.id))) > 2**53


def test_an_insert_from_a_select_is_refused_unless_it_brings_its_ids(session):
    session.add_all([User(), User()])
    copy_names = sa.insert(EVENTS).from_select(["name"], sa.select(User.name))
    for statement in (
        copy_names,
        sa.select(copy_names.returning(EVENTS.c.id).cte()),
        sa.insert(Note).from_select(["text"], sa.select(User.name)),
        sa.insert(Memo).from_select(["id"], sa.select(User.id)),  # `number` is not the key
    ):
        with pytest.raises(sa.exc.StatementError, match=r"from_select\(\) takes one value .* share an ID"):
            session.execute(statement)
    session.execute(sa.insert(EVENTS).from_select(["id"], sa.select(User.id)))
    assert session.scalar(sa.select(sa.func.count()).select_from(EVENTS)) == 2


def test_a_public_id_works_on_a_row_and_in_a_query(session):
    assert User().public_id is None
    session.add_all([order := Order(user=(user := User())), other := User()])
    ringid.configure("memory://genes", layout=GENE_LAYOUT)
    session.commit()
    text = user.public_id
    assert text == order.public_user == USERS.encode(user.id)

    def found(*where, model=User):
        return session.scalars(sa.select(model).where(*where).order_by(model.id)).all()

    alias = orm.aliased(User)
    assert found(User.public_id == text.upper()) == found(alias.public_id == text, model=alias) == [user]
    assert found(Order.public_user == text, Order.public_id == order.public_id, model=Order) == [order]
    assert session.scalars(sa.select(User).filter_by(public_id=text)).one() is user
    row = session.execute(sa.select(Order.id, Order.public_id, Order.public_user)).one()
    assert row._asdict() == {"id": order.id, "public_id": order.public_id, "public_user": text}
    session.execute(sa.update(User).where(User.public_id == text).values(name="changed"))
    assert (user.name, other.name) == ("changed", "")
    for junk in (user.id, str(user.id), ORDERS.encode(user.id), text[:-1], "usr_" + "0" * 26, "", "\0'", 1.5):
        assert found(User.public_id == junk) == []
        assert len(found(User.public_id != junk)) == 2
        assert found(User.public_id.in_([junk, text])) == [user]
        assert found(User.public_id.not_in([junk, text])) == [other]


def test_a_query_returns_the_string_or_is_refused(session):
    session.add(user := User())
    session.flush()
    one, other = User.public_id, orm.aliased(User).public_id
    for column in (
        sa.select(other).scalar_subquery(),
        sa.select(other).subquery().c.public_id,
        sa.union(sa.select(one), sa.select(other)).subquery().c.public_id,
        sa.func.max(one),
        sa.case((one == user.public_id, one)),
    ):
        assert session.scalar(sa.select(column)) == user.public_id
    for column in (
        sa.func.count(one),
        sa.func.row_number().over(order_by=one),
        sa.select(sa.func.count()).where(other == user.public_id).scalar_subquery(),
    ):
        assert session.scalar(sa.select(column).select_from(User)) == 1
    for query in (
        sa.select(sa.cast(one, sa.Text)),
        sa.select(sa.func.lag(one).over()),
        sa.select(sa.func.concat("#", sa.select(other).scalar_subquery())),
        sa.select(sa.select(sa.cast(one, sa.Text).label("text")).subquery()),
        sa.union(sa.select(Order.public_id), sa.select(one)),
        sa.union(sa.select(Order.id), sa.select(one)),
    ):
        with pytest.raises(ringid.InvalidRequest, match="only as an integer"):
            session.execute(query)


def test_orders_land_on_their_users_shard(session):
    ringid.configure("memory://genes", layout=GENE_LAYOUT)
    session.add_all(orders := [Order(user=User()) for _ in range(50)])
    session.commit()
    session.execute(sa.insert(Order).values([{"user_id": order.user_id} for order in orders]))
    rows = session.execute(sa.select(Order.id, Order.user_id)).all()
    assert len(rows) == 100
    assert all(id % 16 == user_id % 16 for id, user_id in rows)
    session.add(Order())
    with pytest.raises(sa.exc.StatementError, match="gene from 'user_id', which has no value"):
        session.flush()


def test_a_gene_may_be_named_by_its_column(engine):
    ringid.configure("memory://genes", layout=GENE_LAYOUT)
    table = sa.Table(
        "carts", sa.MetaData(), id_column("id", gene="buyer").column, sa.Column("buyer", sa.Integer)
    )
    with engine.begin() as connection:
        table.create(connection)
        assert connection.execute(table.insert().values(buyer=7)).inserted_primary_key.id % 16 == 7


def test_an_admins_form_may_ask_for_the_default_with_no_context():
    assert User.__table__.c.id.default.arg(None) > 2**53
    assert Order.__table__.c.order_id.default.arg(None) is None  # an ID without its gene would miss the shard


def test_an_autogenerated_migration_runs_as_written(engine):
    ringid.configure()  # with no store
    with engine.begin() as connection:
        context = MigrationContext.configure(connection)
        code = autogenerate.render_python_code(
            autogenerate.produce_migrations(context, Base.metadata).upgrade_ops
        )
        exec("if True:\n" + code, {"sa": sa, "op": Operations(context)})
        assert autogenerate.compare_metadata(context, Base.metadata) == []
        columns = sa.inspect(connection).get_columns("orders")
    assert [(str(column["type"]), column["default"]) for column in columns] == [("BIGINT", None)] * 2


@pytest.fixture
async def async_engine(postgres):
    engine = create_async_engine(postgres.url.replace("postgresql", "postgresql+asyncpg"))
    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
    yield engine
    await engine.dispose()


async def add(engine, row):
    async with AsyncSession(engine, expire_on_commit=False) as session, session.begin():
        session.add(row)
    return row.id


async def add_while_frozen(engine, source):
    """A blocked loop could not thaw the source, so the insert would time out."""
    inserting = asyncio.Event()
    sa.event.listen(engine.sync_engine, "before_execute", lambda *_: inserting.set())
    source.send(signal.SIGSTOP)
    try:
        waiting = asyncio.create_task(add(engine, User()))
        await inserting.wait()
        assert await add(engine, User(id=7)) == 7
        assert not waiting.done()
    finally:
        source.send(signal.SIGCONT)
    return await waiting


async def test_only_the_insert_waits_for_the_first_lease(async_engine, redis_server, redis_url):
    ringid.configure(redis_url, timeout=60)
    assert await add_while_frozen(async_engine, redis_server) > 2**53


async def test_only_the_insert_waits_for_a_slow_server(async_engine, tmp_path):
    with NodeServer(tmp_path, env={"RINGID_URL": "memory://"}) as server:
        ringid.configure(server.url, timeout=60)
        first = await add(async_engine, User())
        assert await add_while_frozen(async_engine, server) > first


async def test_an_async_insert_fails_with_the_cause_while_the_store_is_down(async_engine, redis_server):
    redis_server.kill()
    ringid.configure(redis_server.url, timeout=0.2)
    with pytest.raises(sa.exc.StatementError) as caught:
        await add(async_engine, User())
    assert isinstance(caught.value.orig, ringid.Unavailable)
    assert await add(async_engine, User(id=7)) == 7


async def test_an_async_insert_takes_its_gene(async_engine):
    ringid.configure("memory://genes", layout=GENE_LAYOUT)
    assert await add(async_engine, Order(user=User(id=7))) % 16 == 7


async def test_one_flush_of_50_000_rows_on_the_event_loop(async_engine, redis_url):
    ringid.configure(redis_url, timeout=60)
    began = datetime.now(UTC) - timedelta(milliseconds=20)  # max_age
    async with AsyncSession(async_engine) as session:
        session.add_all([*(users := [User() for _ in range(50_000)]), User(id=7)])
        await session.flush()
        low, high = ringid.Layout.parse("default").id_range(began, datetime.now(UTC) + timedelta(seconds=5))
        found = await session.scalar(sa.select(sa.func.count()).where(User.id >= low, User.id < high))
        assert increasing([user.id for user in users])
    assert found == 50_000
