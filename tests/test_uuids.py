import json
import time
from uuid import UUID

import ringid
from tests.harness import servers
from tests.harness.checks import increasing
from tests.sync.support import run_program


def test_they_are_real_uuids_of_this_moment_in_order():
    began_ms = time.time_ns() // 10**6
    made = [ringid.uuid7() for _ in range(10_000)]
    assert {(type(each), each.version) for each in made} == {(UUID, 7)}
    assert increasing(made)
    assert began_ms <= made[0].int >> 80 <= time.time() * 1000


def test_forked_children_do_not_share_their_parents_random_numbers(tmp_path):
    """Whole UUIDs would differ by their time alone, so this compares the random ends."""
    program = """
        import os, ringid
        ringid.uuid7()
        for _ in range(4):
            if not os.fork():
                break
            os.wait()
        print(*(ringid.uuid7().hex[-8:] for _ in range(20)))
    """
    ends = run_program(tmp_path, program).split()
    assert len(ends) == len(set(ends)) == 100


def test_the_commands_make_them_with_no_store_and_read_their_time():
    made = servers.ringid("next", "--uuid7", "-n", 3).stdout.split()
    assert [UUID(text).version for text in made] == [7, 7, 7]
    rfc_9562_example = "017F22E2-79B0-7CC3-98C4-DC0C0C07398F"
    own, example = json.loads(servers.ringid("decode", "--json", made[0], rfc_9562_example).stdout)
    assert own["unix_ms"] == UUID(made[0]).int >> 80
    assert example["time"] == "2022-02-22T19:22:22.000Z"


def test_other_versions_have_no_time_to_read():
    done = servers.ringid("decode", UUID(int=1, version=4))
    assert (done.returncode, done.stdout) == (1, "")
    assert "version 4" in done.stderr
