from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringid import InvalidId, Layout, PublicId
from ringid.pasted import decode_pasted

LAYOUT = Layout.parse("default")
ID = 1050118621198921728
PLAIN = PublicId("ord").encode(ID)
UUID = "017f22e2-79b0-7cc3-98c4-dc0c0c07398f"  # the example in RFC 9562


@pytest.mark.parametrize(
    "pasted",
    [
        ID,
        f" {ID}\r\n",
        f"{ID:,}",
        f"\u201c{ID}\u201d",
        f"`{ID}`\u00a0",
        f'{{"id":"{ID}"}}',
        f'{{"user": {{"id": 5}},\n "id": {ID}}},',
        f'{{"id": "{PLAIN}"}}',
        f'"id": "{ID}",',
        f"id={ID}",
        f"{ID}n",
        f"id: {ID}L;",
        f"{ID}.",
        f'"{PLAIN}".',
        f"\u202a{ID}\u202c\u200e",
        f"\u2066{PLAIN[:6]}\u200b{PLAIN[6:]}\u2069",
        f'{{"ids": ["{ID}"]}}',
        PLAIN,
        PLAIN.upper(),
        PublicId("id").encode(ID),
        PublicId("sk_live2").encode(ID),
        PublicId("").encode(ID),
    ],
)
def test_each_form_gives_the_same_fields(pasted):
    assert decode_pasted(pasted, LAYOUT) == LAYOUT.decode(ID)


@pytest.mark.parametrize(
    "pasted", [UUID, UUID.upper(), UUID.replace("-", ""), f"{{{UUID}}}", f'{{"id": "urn:uuid:{UUID}"}}']
)
def test_a_uuid_gives_its_time(pasted):
    found = decode_pasted(pasted, LAYOUT)
    assert found.time == datetime(2022, 2, 22, 19, 22, 22, tzinfo=UTC)
    assert found.as_json()["unix_ms"] == 1645557742000


def test_digits_alone_are_a_number():
    assert decode_pasted("0000000000010", LAYOUT).id == 10
    assert decode_pasted("ord_0000000000010", LAYOUT).id == 32
    assert decode_pasted(PublicId("").encode(21), LAYOUT).id == 21  # it ends in n


@pytest.mark.parametrize(
    ("pasted", "cause"),
    [
        (PublicId("ord", keys=bytes(32)).encode(ID), "needs its key.*ringid public decode ord "),
        (PublicId("", keys=bytes(32)).encode(ID), "ringid public decode '' "),
        (PLAIN[:-1], "not an ID: expected a whole number, a public ID"),
        (PLAIN[:-1] + "\u212a", "not an ID"),
        ('{"id": 1.05e18}', "lost digits"),
        ('{"id": null}', "None is not an ID"),
        ('{"ids": ["5", "6"]}', "holds 2 IDs"),
        ('{"ids": "56"}', 'with an "id"'),
        (f"{ID // 1000}...", "not an ID"),
        ("01ARZ3NDEKTSV4RRFFQ69G5FAV", "may be a ULID"),
        ("user_01h455vb4pex5vsknk084sn02q", "or a TypeID"),
        ('{"id": "5"', 'with an "id"'),
        ('{"id":' * 10_000, 'with an "id"'),
        ("9f1c1b0e-6f0a-4b5e-8a53-0d9b1c6f7e21", "version 4"),
        ("ffffffff-ffff-7fff-8fff-ffffffffffff", "after the year 9999"),
        ("1" * 70_000, "at most 256 characters"),
        (" " * 4_000_001, "over 4,000,000 characters"),
    ],
    ids=lambda text: text[:30],
)
def test_what_cannot_be_read_names_the_cause(pasted, cause):
    with pytest.raises(InvalidId, match=cause):
        decode_pasted(pasted, LAYOUT)


@given(st.integers(0, 2**63 - 1), st.from_regex(r"[a-z][a-z0-9]{0,5}(_[a-z0-9]{1,13})?", fullmatch=True))
def test_any_plain_public_id_is_read(id, prefix):
    assert decode_pasted(PublicId(prefix).encode(id), LAYOUT).id == id
