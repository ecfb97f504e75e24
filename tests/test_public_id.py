import base64
import os
import pickle
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringid import ConfigError, InvalidId, PublicId
from ringid._util.values import MAX_ID
from ringid.public_id import ALPHABET
from tests.harness.processes import ROOT, program
from tests.harness.servers import ringid

KEY = bytes(range(32))
KEY_TEXT = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8="
OTHER_KEY = bytes(range(224, 256))
PLAIN, KEYED = PublicId("ord"), PublicId("ord", keys=[KEY])

# Users store these strings: a change that needs new vectors is a wrong change.
VECTORS = [
    (0, "ord_0000000000000", "ord_3k85sd974r3cgz6b3qkr08v5rn"),
    (1, "ord_0000000000001", "ord_1depemhhqcjd8188sbyxap91nh"),
    (1234567890123456789, "ord_128ggyhyyk08n", "ord_5k1wt3c5s4mqqt3zbr5yn9pb0k"),
    (MAX_ID, "ord_7zzzzzzzzzzzz", "ord_70a16qkws8afsw4njsfhekd04s"),
]
ids = st.integers(0, MAX_ID)


def spell(raw, chars):
    """By way of RFC 4648's base 32, which shares no code with the codec."""
    table = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", "0123456789abcdefghjkmnpqrstvwxyz")
    return "ord_" + base64.b32encode(raw.rjust(20, b"\0")).decode().translate(table)[-chars:]


def encrypt_with_openssl(id):
    def openssl(data, *words):
        return subprocess.run(
            [program("openssl"), *words], input=data, capture_output=True, check=True
        ).stdout

    block = id.to_bytes(8) + openssl(b"ringid:ord", "dgst", "-sha256", "-binary")[:8]
    return spell(openssl(block, "enc", "-aes-256-ecb", "-nopad", "-K", KEY.hex()), 26)


@pytest.mark.parametrize(("id", "plain", "encrypted"), VECTORS)
def test_the_vectors_hold_agree_with_openssl_and_are_documented(id, plain, encrypted):
    assert PLAIN.encode(id) == plain == spell(id.to_bytes(8), 13)
    assert KEYED.encode(id) == encrypted == encrypt_with_openssl(id)
    assert PLAIN.decode(plain) == KEYED.decode(encrypted) == id
    assert f"| {id} | `{plain}` | `{encrypted}` |" in (ROOT / "docs/guide/public-ids.md").read_text("utf-8")


@given(ids, st.sampled_from([PLAIN, KEYED]))
def test_round_trip_in_any_case(id, codec):
    text = codec.encode(id)
    assert codec.decode(text) == codec.decode(text.upper()) == id
    assert codec.encode(str(id)) == text


@given(ids, ids)
def test_plain_strings_sort_as_their_ids_do(one, other):
    assert (PLAIN.encode(one) < PLAIN.encode(other)) == (one < other)


@pytest.mark.parametrize("codec", [PLAIN, KEYED])
def test_whatever_is_accepted_encodes_back(codec):
    good, accepted = codec.encode(1234567890123456789), set()
    # The Kelvin sign and the long s fold to ASCII letters, and int() reads other scripts' digits.
    for char in [*ALPHABET, *"ilou_-+ \n\0\u212a\u017f\u0661", ""]:
        for at in range(len(good) + 1):
            for text in (good[:at] + char + good[at:], good[:at] + char + good[at + 1 :]):
                try:
                    id = codec.decode(text)
                except InvalidId:
                    continue
                assert codec.encode(id) == text
                accepted.add(text)
    assert len(accepted) == (1 if codec is KEYED else 1 + 7 + 12 * 31)


@pytest.mark.parametrize(
    ("codec", "text"),
    [
        (PLAIN, "usr_0000000000001"),
        (PLAIN, KEYED.encode(1)),
        (KEYED, PLAIN.encode(1)),
        (KEYED, "ord_" + "1".zfill(26)),
        (KEYED, PublicId("usr", keys=[KEY]).encode(1).replace("usr_", "ord_")),
        (KEYED, PublicId("ord", keys=[OTHER_KEY]).encode(1)),
        *((PLAIN, value) for value in (1, "1", "", None, b"ord_0000000000001")),
        pytest.param(PLAIN, "ord_" + "1" * 10**6, id="huge"),
    ],
)
def test_other_strings_are_refused(codec, text):
    with pytest.raises(InvalidId) as caught:
        codec.decode(text)
    assert len(str(caught.value)) < 250


def test_a_well_encrypted_number_that_is_no_id_is_refused():
    with pytest.raises(InvalidId):
        KEYED.decode(encrypt_with_openssl(MAX_ID + 1))


@pytest.mark.parametrize("id", [-1, MAX_ID + 1, 1.0, True, None, "1e18"])
def test_only_ids_are_encoded(id):
    with pytest.raises(InvalidId):
        PLAIN.encode(id)


def test_the_first_key_encodes_and_all_decode():
    rotated = PublicId("ord", keys=[OTHER_KEY, KEY])
    assert rotated.encode(5) == PublicId("ord", keys=[OTHER_KEY]).encode(5) != KEYED.encode(5)
    assert rotated.decode(KEYED.encode(5)) == rotated.decode(rotated.encode(5)) == 5


def test_keys_as_people_write_them(tmp_path):
    other = base64.b64encode(OTHER_KEY).decode()
    url_safe = base64.urlsafe_b64encode(OTHER_KEY).decode().rstrip("=")
    assert url_safe + "=" != other
    (tmp_path / "keys").write_bytes(f"\ufeff{KEY_TEXT}\r\n{other}\r\n".encode())
    for keys in (f'"{KEY_TEXT}, {url_safe},"', [KEY_TEXT + "\n", other], (KEY, OTHER_KEY), tmp_path / "keys"):
        codec = PublicId("ord", keys=keys)
        assert codec.encode(5) == KEYED.encode(5)
        assert codec.decode(PublicId("ord", keys=OTHER_KEY).encode(5)) == 5


@pytest.mark.parametrize(
    "keys",
    [None, [], "", " ,\n", [""], [None], [KEY, ""], KEY[:16], KEY_TEXT[:-2], KEY.hex(), {KEY}, [KEY] * 17],
)
def test_a_missing_or_wrong_key_never_turns_encryption_off(keys):
    with pytest.raises(ConfigError) as caught:
        PublicId("ord", keys=keys)
    assert KEY_TEXT[:8] not in str(caught.value) and KEY.hex()[:8] not in str(caught.value)


def test_key_files_that_cannot_be_used(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "large").write_text(KEY_TEXT * 1000)
    (tmp_path / "raw").write_bytes(OTHER_KEY)
    for name in ("empty", "large", "raw", "missing", "."):
        with pytest.raises(ConfigError):
            PublicId("ord", keys=tmp_path / name)


@pytest.mark.parametrize("prefix", ["_", "1a", "a-b", "a__b", "a" * 33, "\u212a", "=a", None])
def test_wrong_prefixes(prefix):
    with pytest.raises(ConfigError, match="prefix is"):
        PublicId(prefix)


def test_an_empty_prefix_gives_the_characters_alone():
    plain, keyed = PublicId(""), PublicId("", keys=KEY)
    assert plain.encode(2**63 - 1) == "7zzzzzzzzzzzz"
    assert len(keyed.encode(5)) == 26
    for codec in (plain, keyed):
        assert codec.decode(codec.encode(5).upper()) == 5
        for text in ("_" + codec.encode(5), "ord_" + codec.encode(5), ""):
            with pytest.raises(InvalidId, match=r"expected (13|26) letters"):
                codec.decode(text)
    with pytest.raises(InvalidId, match="another key or prefix"):
        keyed.decode(KEYED.encode(5)[-26:])


def test_prefixes_as_people_write_them():
    assert PublicId("ORD_", keys=KEY).encode(1) == KEYED.encode(1)
    assert PublicId("sk_live").decode("sk_live_0000000000002") == 2


def test_a_codec_hides_its_keys_and_serves_threads_and_processes():
    assert repr(KEYED) == "<PublicId ord, encrypted>"
    assert pickle.loads(pickle.dumps(KEYED)).encode(1) == KEYED.encode(1)
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda id: KEYED.decode(KEYED.encode(id)), range(500))) == list(range(500))


def test_the_commands_convert_arguments_and_stdin(tmp_path):
    id, plain, encrypted = VECTORS[2]
    (tmp_path / "keys").write_text(KEY_TEXT)
    assert ringid("public", "encode", "ord", "--plain", id).stdout == plain + "\n"
    assert (
        ringid("public", "encode", "ord", id, env={"RINGID_PUBLIC_KEYS": KEY_TEXT}).stdout == encrypted + "\n"
    )
    lines = f'"{encrypted.upper()}",\r\n{plain}\n\n{encrypted}\n'.replace(os.linesep, "\n")
    done = ringid("public", "decode", "ord", "--keys-file", tmp_path / "keys", input=lines)
    assert (done.returncode, done.stdout) == (1, f"{id}\n{id}\n")
    assert done.stderr.startswith("ringid: line 2: ") and done.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("flags", "env"), [((), {}), ((), {"RINGID_PUBLIC_KEYS": ""}), (("--keys-file", KEY_TEXT), {})]
)
def test_the_commands_print_nothing_without_their_keys(flags, env):
    done = ringid("public", "encode", "ord", 1, *flags, env=env)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert KEY_TEXT[:8] not in done.stderr
