"""The rule alone: what was read goes in, and what to write comes out."""

from dataclasses import replace
from random import Random

import pytest

from ringid import ClockError, Unavailable
from ringid.core import lease, records
from ringid.core.lease import Applicant, Grant, NewHeader, Taken, View
from ringid.core.records import Header, Reading, Record

NOW, LEASE = 1_800_000_000_000, 60_000
HEADER = Header("spec", LEASE, 0, "first", None)
ME = Applicant("mine", "me", "spec", LEASE, 5000, False, None, 0, (0, 1, 2), False, False)


def held(checkpoint, token="theirs", start=0):
    return Record(token, "rival", start, checkpoint, None)


def released(checkpoint):
    return held(checkpoint, None)


def view(workers=None, header=HEADER, skew=0, incarnation="first", round_trip=0):
    fields = {
        records.field_of((0, worker)): records.encode(record) for worker, record in (workers or {}).items()
    }
    fields |= {"header": records.encode(header)} if header else {}
    return View(Reading(NOW, incarnation, fields), *records.decode(fields), NOW + skew, round_trip)


def decide(seen, seed=0, **changes):
    return lease.decide(seen, lease.learn(author(seen, **changes), seen), Random(seed))


def author(seen, **changes):
    """The node that wrote every record with its token."""
    own = tuple((worker, record) for (_, worker), record in seen.records.items() if record.token == ME.token)
    return replace(ME, **{"proposed": own} | changes)


def written(write):
    header, found = records.decode({write.field: write.value})
    return header or next(iter(found.values()))


def span(step):
    return step.window.worker, step.window.start_ms, step.window.end_ms


def test_a_claim_starts_at_the_old_checkpoint():
    step = decide(view({0: held(NOW), 1: held(NOW - 1), 2: held(NOW + 9)}))
    assert span(step) == (1, NOW - 1, NOW + LEASE)
    assert written(step.write) == Record("mine", "me", NOW - 1, NOW + LEASE, None)


@pytest.mark.parametrize(("skew", "end"), [(4000, NOW + LEASE), (-4000, NOW + LEASE - 4000)])
def test_the_checkpoint_follows_the_slower_clock(skew, end):
    assert decide(view(skew=skew)).window.end_ms == end


def test_a_record_with_our_token_is_renewed_and_keeps_its_start():
    assert span(decide(view({2: held(NOW + 5, "mine", start=77)}))) == (2, 77, NOW + LEASE)


def test_a_renewal_never_lowers_the_checkpoint_and_ignores_skew():
    assert span(decide(view({2: held(NOW + LEASE, "mine")}, skew=-9000))) == (2, 0, NOW + LEASE)


def test_the_order_of_choice():
    ahead = {0: released(NOW + 9), 1: released(NOW + 3), 2: held(NOW + 1)}
    assert decide(view(ahead)).window.worker == 1
    assert decide(view(ahead | {2: held(NOW - 1)})).window.worker == 2
    assert decide(view(ahead | {2: held(NOW - 1)}), worker=0).window.worker == 0
    assert decide(view({2: held(NOW + 1)}), pool=(2, 0, 1), in_order=True).window.worker == 0
    assert {decide(view(), seed).window.worker for seed in range(30)} == {0, 1, 2}


def test_a_full_pool_names_its_holders():
    step = decide(view({worker: held(NOW + 1) for worker in range(3)}))
    assert isinstance(step, Taken)
    assert "2 by rival" in str(step)


def test_datacenters_have_separate_records():
    assert decide(view({0: held(NOW + 1)}), datacenter=3, pool=(0,)).write.field == "worker:3:0"


@pytest.mark.parametrize("header", [HEADER, None], ids=["claim", "fence"])
@pytest.mark.parametrize("skew", [5001, -5001])
def test_skew_refuses_a_claim_and_a_fence(header, skew):
    with pytest.raises(ClockError, match=r"5\.001 s"):
        decide(view(header=header, skew=skew))


def test_a_slow_reply_is_not_skew():
    assert isinstance(decide(view(skew=8000, round_trip=8000)), Grant)


def test_a_window_that_the_node_could_never_reach_is_refused():
    with pytest.raises(Unavailable, match="over before it begins"):
        decide(view(header=replace(HEADER, lease_ms=1000), skew=3000), lease_ms=1000)


def test_a_write_depends_on_the_header_the_live_incarnation_and_one_record():
    seen = view({0: held(NOW + 1), 1: held(NOW - 1), 2: held(NOW + 1)}, incarnation="live")
    write, fields = decide(seen, durable=True).write, seen.reading.fields
    assert (write.old_header, write.incarnation, write.old_value) == (
        fields["header"],
        "live",
        fields["worker:0:1"],
    )


@pytest.mark.parametrize(("used", "checkpoint"), [(NOW + 7, NOW + 7), (0, NOW - 50), (NOW + 900, NOW + 100)])
def test_release_lowers_the_checkpoint_to_what_was_used(used, checkpoint):
    seen = view({1: held(NOW + 100, "mine", NOW - 50)})
    write = lease.release(seen, author(seen), used)
    assert (written(write).token, written(write).checkpoint_ms) == (None, checkpoint)


def test_release_leaves_a_successor_alone():
    assert lease.release(view({1: held(NOW + 100)}), replace(ME, worker=1), NOW) is None


@pytest.mark.parametrize(("skew", "fence"), [(3000, NOW + LEASE + 5000), (-3000, NOW + LEASE + 2000)])
def test_a_fence_follows_the_faster_clock_and_must_be_written_promptly(skew, fence):
    write = decide(view(header=None, skew=skew)).write
    assert written(write) == replace(HEADER, fence_ms=fence)
    assert write.within_ms == (NOW - 1000, NOW + 1000)


def test_a_fence_never_falls():
    far = replace(HEADER, fence_ms=NOW + 10**6)
    assert written(decide(view(header=far, incarnation="second")).write) == replace(far, incarnation="second")


def test_no_renewal_while_a_fence_is_due():
    restarted = view({0: held(NOW + 5, "mine")}, incarnation="second")
    assert isinstance(decide(restarted), NewHeader)
    assert isinstance(decide(restarted, durable=True), Grant)
    assert decide(view(header=None), durable=True).fenced_because


def test_grants_are_cut_to_the_fence_and_keep_the_invariant():
    step = decide(view({0: held(NOW + 5, "mine")}, replace(HEADER, fence_ms=NOW + LEASE + 2000)))
    assert span(step) == (0, NOW + LEASE + 2000, NOW + LEASE)


def test_a_renewal_is_cut_to_a_fence_that_came_after_its_claim():
    header = replace(HEADER, fence_ms=NOW + 5000)
    own = Record(ME.token, ME.holder, NOW - 9000, NOW + 1000, None)
    assert decide(view({0: own}, header)).window.start_ms == header.fence_ms


def test_a_longer_lease_is_recorded_and_fenced():
    header = written(decide(view(), lease_ms=90_000).write)
    assert (header.lease_ms, header.fence_ms) == (90_000, NOW + 92_000)


def test_a_node_remembers_the_longest_lease_and_that_a_local_namespace_existed():
    me = replace(ME, lease_ms=5000, empty_means_new=True)
    assert written(lease.decide(view(header=None), me, Random()).write).fence_ms == 0
    after_wipe = lease.decide(view(header=None), lease.learn(me, view()), Random())
    assert written(after_wipe.write).fence_ms == NOW + LEASE + 2000


def test_the_first_fallback_tag_is_recorded_without_a_fence_and_another_is_refused():
    header = written(decide(view(), fallback_tag="spare").write)
    assert header == replace(HEADER, fallback_tag="spare")
    assert isinstance(decide(view(header=header)), Grant)
    with pytest.raises(lease.Mismatch, match="'spare', not 'other'"):
        decide(view(header=header), fallback_tag="other")


def test_another_layout_is_refused():
    with pytest.raises(lease.Mismatch, match="layout spec, not other"):
        decide(view(), layout="other")


def test_the_lease_is_lowered_only_when_the_invariant_holds_for_the_new_one():
    assert written(lease.lower_lease(view({0: released(NOW + 5000)}), HEADER, 5000)).lease_ms == 5000
    fenced = replace(HEADER, fence_ms=NOW + 5001)
    for seen in (view({0: held(NOW + 1)}), view({0: released(NOW + 5001)}), view(header=fenced)):
        with pytest.raises(Unavailable):
            lease.lower_lease(seen, seen.header, 5000)


ACKNOWLEDGED = {"worker": 0, "acknowledged_ms": NOW + 500, "acknowledged_by": "first"}


@pytest.mark.parametrize(
    ("record", "fence", "incarnation", "is_forgotten", "is_usurped"),
    [
        (held(NOW + 500, "mine"), 0, "first", False, False),
        (held(NOW + 499, "mine"), 0, "first", True, False),
        (held(NOW + 499, "mine"), NOW + 500, "first", False, False),
        (None, NOW + 499, "first", True, False),
        (held(NOW + 900, start=NOW + 500), 0, "first", False, False),
        (held(NOW + 900, start=NOW + 499), 0, "first", True, True),
        (held(NOW + 900, start=NOW + 499), NOW + 500, "first", False, True),
        (held(NOW + 900, start=NOW + 499), NOW + 500, "second", False, False),
        (released(NOW), 0, "first", True, True),
    ],
)
def test_what_a_node_makes_of_its_record(record, fence, incarnation, is_forgotten, is_usurped):
    header = replace(HEADER, fence_ms=fence, incarnation=incarnation)
    seen = view(record and {0: record}, header, incarnation=incarnation)
    me = author(seen, **ACKNOWLEDGED)
    assert isinstance(lease.decide(seen, me, Random()), NewHeader) == is_forgotten
    assert bool(lease.usurper(seen, me)) == is_usurped
    assert bool(lease.usurper(seen, replace(me, durable=True))) == (is_usurped or incarnation == "second")


def test_a_fence_covers_the_forgotten_checkpoint_whatever_the_clocks_say():
    step = decide(view(), **ACKNOWLEDGED | {"acknowledged_ms": NOW + 10**7})
    assert written(step.write).fence_ms == NOW + 10**7


@pytest.mark.parametrize(("follows", "is_fenced"), [("first", False), ("second", True), (None, True)])
def test_only_a_clean_restart_from_the_headers_own_incarnation_needs_no_fence(follows, is_fenced):
    seen = view(incarnation="third")
    header = written(decide(replace(seen, reading=replace(seen.reading, follows=follows))).write)
    assert (header.incarnation, header.fence_ms > NOW) == ("third", is_fenced)


def test_a_claim_behind_a_fence_says_so_and_its_release_keeps_the_invariant():
    header = replace(HEADER, fence_ms=NOW + LEASE + 2000)
    record = written(decide(view(header=header, skew=-4000)).write)
    assert (record.start_ms, record.checkpoint_ms) == (header.fence_ms, NOW + LEASE - 4000)
    seen = view({0: record}, header)
    assert written(lease.release(seen, author(seen), 0)).checkpoint_ms == record.checkpoint_ms


def test_a_reset_fence_is_a_fresh_one_and_needs_clocks_that_agree():
    far = replace(HEADER, fence_ms=NOW + 10**8)
    assert written(lease.reset_fence(view(header=far), far, ME)) == replace(far, fence_ms=NOW + LEASE + 2000)
    with pytest.raises(ClockError):
        lease.reset_fence(view(header=far, skew=9000), far, ME)
