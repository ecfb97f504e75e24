"""What each release stored opens whole today."""

import base64

import pytest

from tests.release.compare import breaks

KEYS = [base64.b64encode(bytes([byte]) * 32).decode() for byte in (1, 2)]
IDS = [1, 2**53 + 1, 924_000_000_123_456_789, 2**63 - 1]
PRESETS = "from ringid.layout import PRESETS; list(PRESETS)"


@pytest.fixture(params=["first_release", "release"])
def any_old(request):
    """A program on each release in turn."""
    with request.getfixturevalue(request.param).program() as program:
        yield program


@pytest.mark.parametrize(
    ("any_old", "store_url"),
    [
        *(("first_release", store) for store in ("redis_server", "sqlite_url")),
        *(("release", store) for store in ("redis_server", "sqlite_url", "postgres", "mariadb")),
    ],
    indirect=True,
)
def test_a_node_continues_above_what_the_release_borrowed(any_old, new, store_url):
    """One worker, and IDs from ten minutes ahead: only the stored record keeps the second node above them."""
    old = any_old
    settings = {"url": store_url, "layout": "time=31,worker=4,sequence=2,tick=1s", "worker_pool": "3"}
    settings |= {"namespace": "shop", "lease": 3600, "max_borrow": 900, "timeout": 60}
    take = """
        with ringid.SyncNode(**settings) as node:
            ids = node.next_ids(count)
        ids
    """
    look = "import ringid.admin; asyncio.run(ringid.admin.inspect(**settings))"
    old("import ringid.admin; asyncio.run(ringid.admin.init(assume_new=True, **settings))", settings=settings)
    first = old(take, count=4 * 600)

    stored = old(look)
    del stored["now"], stored["now_ms"]
    seen = new(look, settings=settings)
    (record,), (seen_record,) = stored.pop("workers"), seen["workers"]
    assert breaks(stored, seen) + breaks(record, seen_record) == []

    second = new(take, count=10)
    assert max(first) < min(second)
    assert max(second) < min(old(take, count=10))


def test_a_counter_continues_where_the_release_left_it(any_old, new, tmp_path):
    url = f"sqlite:///{tmp_path}/counters.db"
    any_old("with ringid.SyncSegments(url, timeout=60) as s: s.create('orders', 500, 100, 'a note')", url=url)
    take = """
        async def take():
            async with ringid.Segments(url, timeout=60) as segments:
                (row,) = await segments.counters()
                return [row.tag, row.step, row.description], row.max_id, await segments.next_ids("orders", 5)
        asyncio.run(take())
    """
    last = 499
    for program in (any_old, new, any_old):
        row, max_id, ids = program(take, url=url)
        assert row == ["orders", 100, "a note"]
        assert last < max_id
        assert ids == list(range(max_id, max_id + 5))
        last = ids[-1]


def test_ids_decode_as_they_did(any_old, new):
    decode = """
        layouts = {name: ringid.Layout.parse(name) for name in presets}
        {name: it.decode(it.max_id // 7).as_json() | {"spec": str(it)} for name, it in layouts.items()}
    """
    presets = any_old(PRESETS)
    assert breaks(any_old(decode, presets=presets), new(decode, presets=presets)) == []


@pytest.mark.parametrize("options", [{}, {"keys": KEYS}], ids=["plain", "encrypted"])
def test_public_ids_keep_their_spelling(any_old, new, options):
    encode = "codec = ringid.PublicId('ord', **options); [codec.encode(id) for id in ids]"
    texts = any_old(encode, options=options, ids=IDS)
    assert new(encode, options=options, ids=IDS) == texts
    assert new("[codec.decode(text) for text in texts]", texts=texts) == IDS


def test_the_command_reads_public_ids_after_a_new_key_is_put_first(release, today):
    texts = release.run("ringid", "public", "encode", "ord", *IDS, env={"RINGID_PUBLIC_KEYS": KEYS[1]})
    ids = today.run(
        "ringid", "public", "decode", "ord", input=texts, env={"RINGID_PUBLIC_KEYS": ",".join(KEYS)}
    )
    assert list(map(int, ids.split())) == IDS


def test_order_numbers_continue_where_the_release_left_them(release, old, new, sqlite_url):
    release.run("ringid", "serial", "init", "--segments-url", sqlite_url, "--timeout", 60)
    take = "ringid.Serial('SO-{n:04}', segments_url=url, timeout=60).next()"
    numbers = [program(take, url=sqlite_url) for program in (old, new, old)]
    assert numbers == sorted(set(numbers))


def test_existing_rows_get_the_ids_that_the_release_gave_them(old, new):
    derive = """
        from datetime import UTC, datetime
        time = datetime(2026, 3, 4, 5, 6, 7, 890_000, UTC)
        [ringid.Layout.parse(name).id_at(time, key) for name in presets for key in (0, 1, 12345, 2**40 + 7)]
    """
    presets = ["default", "twitter", "js53"]
    assert new(derive, presets=presets) == old(derive, presets=presets)


def test_migrations_of_the_release_load_and_new_ones_use_public_names(old, new):
    write = """
        from django.db.migrations.writer import MigrationWriter
        [MigrationWriter.serialize(each)[0] for each in (ringid.next_id, ringid.uuid7)]
    """
    stored = old(write)
    assert stored == ["ringid.sync.default.next_id", "ringid.uuids.uuid7"]
    new("import ringid.sync.default, ringid.uuids")
    assert new(f"[{', '.join(stored)}] == [ringid.next_id, ringid.uuid7]")
    assert new(write) == ["ringid.next_id", "ringid.uuid7"]
