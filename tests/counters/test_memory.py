import subprocess
import sys

import pytest

from ringid.counters import Counter, Segments
from ringid.errors import ConfigError, InvalidRequest, Unavailable, UnknownTag
from tests.counters.support import in_a_child


@pytest.fixture
def url(tmp_path):
    return f"memory://{tmp_path.name}"


async def test_one_url_is_one_table_that_behaves_as_a_database_does(url):
    async with Segments(url) as one, Segments(url + "/") as same, Segments(url + "2") as apart:
        await one.create("order", start=5, step=100)
        assert [await one.next_id("order"), await same.next_id("order")] == [5, 105]
        assert await same.counters() == [Counter("order", 205, 100, None)]
        with pytest.raises(InvalidRequest, match="already exists"):
            await same.create("order")
        with pytest.raises(UnknownTag):
            await apart.next_id("order")
        await one.create("last", start=2**63 - 2)
        with pytest.raises(Unavailable, match="exhausted"):
            await one.next_ids("last", 2)


async def test_counters_are_made_on_first_use_if_the_url_asks(url):
    async with Segments(f"{url}?create=true") as segments:
        assert await segments.next_ids("order", 3) == [1, 2, 3]
    with pytest.raises(ConfigError, match="no option but create=true"):
        Segments(f"{url}?crate=true")


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
async def test_a_forked_child_is_refused(url):
    async def child():
        try:
            return await segments.next_id("order")
        except ConfigError as error:
            return error

    async with Segments(f"{url}?create=true") as segments:
        await segments.next_id("order")
        assert "would repeat IDs in a forked child" in in_a_child(child)


def test_it_needs_no_extra():
    code = """
import sys
sys.modules["sqlalchemy"] = sys.modules["greenlet"] = None
import ringid
from ringid.counters.serial import Serial
ringid.configure(segments_url="memory://?create=true")
print(ringid.next_id(tag="order"), Serial("A{n}").next())
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("1 A1\n", "")
