import hashlib
import hmac
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.errors import EdgedError
from edged.protocol.signing import has_valid_signature, read_key, sign_payload

KEY = b"0123456789abcdef0123456789abcdef"
objects = st.dictionaries(st.text(), st.text() | st.integers(), min_size=1)


def test_the_signature_is_an_hmac_of_the_bytes_before_it():
    digest = hmac.new(KEY, b'{"verdict":"live"', hashlib.sha256).hexdigest()
    assert (
        sign_payload(b'{"verdict":"live"}', KEY)
        == b'{"verdict":"live","sig":"%s"}' % digest.encode()
    )


@given(objects)
def test_a_signed_payload_is_the_same_json_with_one_more_field(fields):
    signed = sign_payload(json.dumps(fields).encode(), KEY)
    assert has_valid_signature(signed, KEY)
    assert not has_valid_signature(signed, KEY[::-1])
    assert json.loads(signed) | {"sig": None} == fields | {"sig": None}


@given(objects, st.data())
def test_no_byte_can_change(fields, data):
    signed = bytearray(sign_payload(json.dumps(fields).encode(), KEY))
    signed[data.draw(st.integers(0, len(signed) - 1))] ^= data.draw(st.integers(1, 255))
    assert not has_valid_signature(bytes(signed), KEY)


@given(st.binary(max_size=200))
def test_arbitrary_bytes_are_not_signed(payload):
    assert not has_valid_signature(payload, KEY)


@pytest.mark.parametrize("saved", [KEY, KEY + b"\n", b"\xef\xbb\xbf" + KEY + b" \r\n\r\n"])
def test_a_key_is_the_same_however_the_editor_saved_it(tmp_path, saved):
    (tmp_path / "key").write_bytes(saved)
    assert read_key(tmp_path / "key") == KEY


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"\n", "empty"),
        (b"hunter2", "at least 32"),
        (KEY.decode().encode("utf-16"), "UTF-8"),
        (KEY.decode().encode("utf-16-le"), "UTF-8"),
        (KEY * 40_000, "larger than"),
    ],
    ids=["empty", "short", "utf-16", "utf-16 without a mark", "huge"],
)
def test_a_bad_key_is_refused_and_not_shown(tmp_path, saved, cause):
    (tmp_path / "key").write_bytes(saved)
    with pytest.raises(EdgedError, match=cause) as caught:
        read_key(tmp_path / "key")
    assert "hunter2" not in str(caught.value)
