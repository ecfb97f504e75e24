import time
from datetime import UTC, date, datetime, timedelta, timezone

import numpy
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringid import ConfigError, InvalidId, InvalidRequest, Layout, Node, admin
from ringid.layout import PRESETS

DEFAULT = Layout.parse("default")
UID_README = "time=29,worker=21,sequence=13,epoch=1474300800000,tick=1s"


@pytest.fixture(params=["UTC", "Asia/Kolkata", "America/Los_Angeles", "Europe/London"])
def any_zone(request, monkeypatch):
    monkeypatch.setenv("TZ", request.param)
    time.tzset()
    yield request.param
    monkeypatch.undo()
    time.tzset()


# The IDs are from Twitter's and Discord's API docs, unfurl's tests, UidGenerator's README and that of
# tsid-creator, which gives a TSID's two parts. The last is one of Seata's.
@pytest.mark.parametrize(
    ("spec", "id", "moment", "datacenter", "worker", "sequence"),
    [
        ("twitter", 1050118621198921728, "2018-10-10 20:19:24.211", 10, 27, 0),
        ("leaf", 1050118621198921728, "2018-10-10 20:19:24.211", None, 347, 0),
        ("discord", 175928847299117063, "2016-04-30 11:18:25.796", 1, 0, 7),
        ("sonyflake", 314948827708654619, "2020-08-12 17:35:29.980", None, 1051, 0),
        (UID_README, 180363646902239241, "2017-01-19 04:15:46", None, 4, 9),
        ("default", 9153062458 << 22 | 305516, "2020-04-15 22:31:02.458", None, 305516 >> 12, 305516 % 4096),
        ("seata", 2207391485099498761, "2025-03-11 06:26:21.629", None, 245, 3337),
    ],
)
def test_published_vectors(any_zone, spec, id, moment, datacenter, worker, sequence):
    found = Layout.parse(spec).decode(id)
    assert found.time == datetime.fromisoformat(moment + "Z")
    assert (found.datacenter, found.worker, found.sequence, found.gene) == (
        datacenter,
        worker,
        sequence,
        None,
    )


@pytest.mark.parametrize("name", PRESETS)
def test_the_canonical_spec_reads_back(name):
    assert Layout.parse(str(Layout.parse(name))) == Layout.parse(name)


@pytest.mark.parametrize(
    "typed",
    [
        " DEFAULT ",
        "'default'",
        "Time=41, Worker=10, Sequence=12",
        "time = 41,worker=10,sequence=12,epoch=1577836800000,tick=0.001s,",
        "epoch=2020-01-01T01:00:00+01:00, time=41,worker=10,sequence=12, tick=1 MS",
    ],
)
def test_specs_as_people_type_them(any_zone, typed):
    assert str(Layout.parse(typed)) == "time=41,worker=10,sequence=12,epoch=2020-01-01,tick=1ms"


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("twiter", "one of default"),
        ("worker=10,sequence=12", "needs time"),
        ("time=41,worker=10", "sequence"),
        ("time=41,gene=4,worker=6,sequence=12", "gene must be the last"),
        ("time=43,worker=10,sequence=12", "65 bits"),
        ("time=41,worker=0,sequence=12", "at least 1 bit"),
        ("time=41,worker=ten,sequence=12", "whole number"),
        ("time=41,worker=5,worker=5,sequence=12", "twice"),
        ("time=41,node=10,sequence=12", "'node' is not one of"),
        ("time=41,worker=10,sequence=12,tick=10", "a unit: tick=10ms or tick=10s"),
        ("time=41,worker=10,sequence=12,tick=0.01", "a unit: tick=0.01s"),
        ("default" + " " * 2000, "at most 1,024 characters"),
        ("time=41,worker=10,sequence=12,tick=0.5ms", "whole milliseconds"),
        ("time=41,worker=10,sequence=12,epoch=1577836800", "Unix milliseconds"),
        ("time=41,worker=10,sequence=12,epoch=1960-01-01", "between 1970"),
        (41, "text"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_wrong_spec_names_its_fault(spec, cause):
    with pytest.raises(ConfigError, match=cause):
        Layout.parse(spec)


def test_where_layouts_end():
    assert Layout.parse("js53").max_id == 2**53 - 1
    assert Layout.parse("discord").max_id == DEFAULT.max_id == 2**63 - 1
    with pytest.raises(ConfigError, match="ran out at 2024-11-20"):
        Layout.parse("uidgenerator").check_issuable(1_800_000_000_000)
    wide = Layout.parse("time=60,worker=1,sequence=2,tick=1s")
    assert wide.decode(wide.max_id).time.year == 9999


@pytest.mark.parametrize(
    "bad", [-1, 2**63, "abc", "", None, True, "1_0", "١٢", 1.5, "1.05E+18", 10**5000], ids=type
)
def test_decode_refuses_what_is_no_id(bad):
    with pytest.raises(InvalidId):
        DEFAULT.decode(bad)


def test_decode_takes_an_id_from_a_data_frame():
    assert DEFAULT.decode(numpy.int64(2**62 + 1)).as_json()["id"] == str(2**62 + 1)


def test_decode_refuses_an_id_of_a_wider_layout():
    with pytest.raises(InvalidId, match="largest ID"):
        Layout.parse("js53").decode(2**53)


def test_the_first_hour_is_the_fallbacks():
    assert DEFAULT.fallback_limit == 3_600_000 << 22
    assert DEFAULT.decode(DEFAULT.fallback_limit - 1).fallback
    assert not DEFAULT.decode(DEFAULT.fallback_limit).fallback


@pytest.mark.parametrize(
    "start",
    [
        "2020-01-02",
        " 2020/01/02 ",
        "20200102",
        "2020-01-02 00:00",
        "2020-01-02t00:00:00z",
        "2020-01-02 00:00:00 UTC",
        numpy.datetime64("2020-01-02"),
        numpy.datetime64("2020-01-02", "ns"),
        pandas.Timestamp("2020-01-02", tz="UTC"),
        "2020-1-2",
        "2020.01.02",
        "2020-W01-4",
        "20200102T000000Z",
        "2020-01-02 00:00:00.000 +0000 UTC",
        "2020/1/2, 9:30+09:30",
        "2020-01-01 16:00-08",
        "2020-01-02 05:30 +05:30",
        date(2020, 1, 2),
        datetime(2020, 1, 1, 19, tzinfo=timezone(timedelta(hours=-5))),
    ],
)
def test_range_bounds_as_people_give_them(any_zone, start):
    assert DEFAULT.id_range(start, "2020-01-03") == (86_400_000 << 22, 172_800_000 << 22)


@pytest.mark.parametrize("naive", [datetime(2020, 1, 2), pandas.Timestamp("2020-01-02")])  # noqa: DTZ001
def test_a_datetime_needs_a_zone_unless_the_process_runs_in_utc(any_zone, naive):
    for read in (lambda: DEFAULT.id_at(naive, 0), lambda: DEFAULT.id_range(naive, "2020-01-03")[0]):
        if any_zone == "UTC":
            assert read() == 86_400_000 << 22
        else:
            with pytest.raises(InvalidRequest, match=r"astimezone\(\) if it is local"):
                read()


@pytest.mark.parametrize("zone", ["+08:00", " +08:00", "-08:00", "+0530", "Z"])
def test_a_date_with_a_zone_is_midnight_there(zone):
    midnight = datetime.fromisoformat(f"2026-01-05T00:00{zone.strip()}")
    assert DEFAULT.id_at(f"2026-01-05{zone}", 0) == DEFAULT.id_at(midnight, 0)


@pytest.mark.parametrize(
    "rest",
    [
        " 09.30",
        " 9:30.5",
        " 9:30 PM",
        " 9:30 GMT+8",
        " 9:30+08:00Z",
        " 9:30+08:99",
        "-08",
        "x09:30",
        "_09-10",
    ],
)
def test_a_time_that_could_be_misread_is_refused(rest):
    with pytest.raises(InvalidRequest, match="expected a date or time such as"):
        DEFAULT.id_at(f"2026-01-05{rest}", 0)


def test_a_long_text_is_refused_with_the_limit():
    for read in (DEFAULT.decode, lambda text: DEFAULT.id_at(text, 0)):
        with pytest.raises(ValueError, match="at most 256 characters"):
            read("20260105" + " " * 32_000)


@pytest.mark.parametrize("missing", [None, numpy.datetime64("NaT", "ms"), pandas.NaT], ids=repr)
def test_a_missing_time_is_named(missing):
    with pytest.raises(InvalidRequest, match=r"time is .*(None|NaT).*: expected a date or time"):
        DEFAULT.id_at(missing, 1)


def test_range_bounds_fit_a_bigint():
    assert DEFAULT.id_range("0001-01-01", "9999-12-31") == (0, 2**63 - 1)


@pytest.mark.parametrize(
    ("start", "end"),
    [("01/02/2024", "2025-01-01"), ("2024-02-02", "2024-02-01"), (5, 6), ("1710101012", "2030-01-01")],
)
def test_range_refuses_to_guess(start, end):
    with pytest.raises(InvalidRequest):
        DEFAULT.id_range(start, end)


@st.composite
def layouts(draw):
    middle = draw(st.permutations(["worker", "sequence", *draw(st.sampled_from([[], ["datacenter"]]))]))
    names = [*middle, *draw(st.sampled_from([[], ["gene"]]))]
    fields = ",".join(f"{name}={draw(st.integers(1, 7))}" for name in names)
    return Layout.parse(
        f"time={draw(st.integers(24, 36))},{fields},tick={draw(st.sampled_from([1, 7, 1000]))}ms"
    )


@given(layouts(), st.data())
def test_any_split_decodes_to_what_was_put_in(layout, data):
    tick = data.draw(st.integers(0, layout.last_tick))
    datacenter, worker, sequence = (
        data.draw(st.integers(0, 2 ** layout.bits[name] - 1)) for name in ("datacenter", "worker", "sequence")
    )
    found = layout.decode(layout.ids_of(tick, datacenter, worker)[sequence])
    assert (found.datacenter or 0, found.worker, found.sequence) == (datacenter, worker, sequence)
    assert found.time == datetime(2020, 1, 1, tzinfo=UTC) + timedelta(milliseconds=tick * layout.tick_ms)


@given(layouts(), st.integers(0, 2**26), st.integers(-2_000_000, 2_000_000), st.integers(0, 2_000_000))
def test_a_range_holds_exactly_the_ids_whose_time_is_in_it(layout, id, from_us, length_us):
    moment = layout.decode(id).time
    start = moment + timedelta(microseconds=from_us)
    end = start + timedelta(microseconds=length_us)
    low, high = layout.id_range(start, end)
    assert (low <= id < high) == (start <= moment < end)


# From Mastodon's API docs, and a reply of Instagram's API. Each service notes the time apart from the ID.
@pytest.mark.parametrize(
    ("name", "id", "created"),
    [
        ("mastodon", 103270115826048975, datetime(2019, 12, 8, 3, 48, 33, 901000, UTC)),
        ("instagram", 1321881485787928625, datetime.fromtimestamp(1471800574, UTC)),
    ],
)
def test_a_services_id_holds_the_time_that_it_reports(name, id, created):
    assert abs(Layout.parse(name).decode(id).time - created) < timedelta(seconds=1)


def test_yitters_example_of_an_id_after_a_year():
    found = Layout.parse("yitter").decode(129053495681099)
    assert (found.time.date(), found.worker, found.sequence) == (date(2021, 2, 18), 1, 11)


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ("mastodon", "no worker field"),
        ("seata", "worker field lies above the time"),
        ("sequence=12,time=41,worker=10", "sequence field lies above the time"),
    ],
)
async def test_a_layout_that_only_decodes_is_refused_with_the_reason(spec, reason, tmp_path):
    url = f"sqlite:///{tmp_path}/leases.db"
    with pytest.raises(ConfigError, match=reason):
        await Node(url, layout=spec).start()
    with pytest.raises(ConfigError, match=reason):
        await admin.init(url, layout=spec)
    assert not (await admin.inspect(url, layout=spec))["exists"]
    assert not Layout.parse(spec).decode(5).fallback


def test_a_missing_worker_is_none():
    assert Layout.parse("mastodon").decode(103270115826048975).as_json()["worker"] is None


def test_a_layout_that_does_not_sort_by_time_has_no_ranges():
    seata = Layout.parse("seata")
    assert seata.decode(2**63 - 1).worker == 1023
    with pytest.raises(InvalidRequest, match="do not sort by time"):
        seata.id_range("2025-01-01", "2025-02-01")
    with pytest.raises(InvalidRequest, match="do not sort by time"):
        seata.id_at("2025-01-01", 1)
    with pytest.raises(InvalidId, match="after the year 9999"):
        Layout.parse("worker=1,time=60,sequence=2").decode(2**62 - 1)


@pytest.mark.parametrize(
    "moment", ["2020-01-02", "2020-01-02 05:30:00.000999 +05:30", date(2020, 1, 2), " 2020/01/02 "]
)
@pytest.mark.parametrize("key", [5, 2**22 + 5, 5 - 2**22, numpy.int32(5), "5"], ids=repr)
def test_an_id_for_a_past_moment(any_zone, moment, key):
    assert DEFAULT.id_at(moment, key) == 86_400_000 << 22 | 5


def test_the_key_lies_between_the_time_and_the_gene():
    layout = Layout.parse("time=41,worker=8,sequence=10,gene=4")
    found = layout.decode(layout.id_at("2024-05-01", 3 << 10 | 7, gene=16 + 9))
    assert (found.worker, found.sequence, found.gene) == (3, 7, 9)
    assert layout.decode(layout.id_at("2024-05-01", 2**18 - 1)).gene == 0


@given(layouts(), st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2), st.integers(0, 1)), min_size=2))
def test_two_past_ids_are_equal_exactly_when_tick_and_low_bits_are(layout, rows):
    start = datetime(2020, 1, 1, tzinfo=UTC) + timedelta(milliseconds=layout.first_tick * layout.tick_ms)
    half_tick, half_span = timedelta(milliseconds=layout.tick_ms) / 2, 2 ** (layout.key_bits - 1)
    pairs = {
        (layout.id_at(start + ticks * half_tick, spans * half_span + low), (ticks // 2, spans % 2, low))
        for ticks, spans, low in rows
    }
    assert len(pairs) == len({id for id, _ in pairs}) == len({parts for _, parts in pairs})


@pytest.mark.parametrize(
    ("spec", "arguments", "cause"),
    [
        ("default", ("2088-01-01", 1), "in the future"),
        ("default", ("2019-06-01", 1), "choose an epoch"),
        ("default", ("2020-01-01 00:59:59.999999", 1), "first ID, at 2020-01-01T01:00:00.000Z"),
        ("default", ("0001-01-01 00:00+14:00", 1), "choose an epoch"),
        ("uidgenerator", ("2025-01-01", 1), "ran out at 2024-11-20"),
        ("default", (None, 1), "time is None"),
        ("default", ("01/02/2024", 1), "time is '01/02/2024'"),
        ("default", ("2024-01-01", 1.0), "key is 1.0"),
        ("default", ("2024-01-01", True), "key is True"),
        ("default", ("2024-01-01", 1, 0), "no gene field"),
    ],
)
def test_id_at_refuses_with_the_cause(spec, arguments, cause):
    with pytest.raises(InvalidRequest, match=cause):
        Layout.parse(spec).id_at(*arguments)
