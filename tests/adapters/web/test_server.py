import os
import socket
import ssl
import stat
import tempfile
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
import trustme

from edged.adapters.web import certificate, links
from edged.config import View
from edged.errors import EdgedError
from tests.adapters.web.harness import ApiClient


def test_a_generated_token_is_private_printed_and_kept(start_console, capfd, tmp_path):
    console = start_console()
    [link] = [word for word in capfd.readouterr().err.split() if "token=" in word]
    token_file = tmp_path / "state/console-token"
    assert parse_qs(urlsplit(link).query)["token"] == [token_file.read_text().strip()]
    assert httpx.get(link, trust_env=False).status_code == 200
    assert stat.S_IMODE(token_file.stat().st_mode) == 0o600
    assert links.load_tokens(View(), tmp_path / "state") == console.tokens


def test_the_journal_and_a_readable_file_are_not_private():
    with socket.socket(socket.AF_UNIX) as journal, tempfile.NamedTemporaryFile(dir="/tmp") as log:
        assert not links.is_private_stream(journal)
        assert links.is_private_stream(log)
        os.fchmod(log.fileno(), 0o644)
        assert not links.is_private_stream(log)


def test_token_files(tmp_path):
    token_file = tmp_path / "token"
    token_file.write_bytes("\ufeffcorrect horse & bättery\r\n".encode())
    assert links.load_tokens(View(token_file=token_file), tmp_path)[0] == "correct horse & bättery"
    with pytest.raises(EdgedError, match="must differ"):
        links.load_tokens(View(token_file=token_file, display_token_file=token_file), tmp_path)
    token_file.write_text("too short")
    with pytest.raises(EdgedError, match="at least 16"):
        links.load_tokens(View(token_file=token_file), tmp_path)


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("127.0.0.1", "http://127.0.0.1:8080/"),
        ("localhost", "http://localhost:8080/"),
        ("::1", "http://[::1]:8080/"),
        ("0.0.0.0", "https://board:8080/"),
        ("", "https://board:8080/"),
        ("192.0.2.7", "https://192.0.2.7:8080/"),
    ],
)
def test_only_loopback_is_plain_http(host, expected):
    assert links.build_link(View(host), "a&b", "board") == f"{expected}?token=a%26b"


def test_https_with_a_generated_certificate(start_console, monkeypatch, tmp_path):
    monkeypatch.setattr(links, "uses_tls", lambda view: True)  # Tests listen on loopback only.
    console, state = start_console(), tmp_path / "state"
    context = ssl.create_default_context(cafile=state / certificate.CERTIFICATE_NAME)
    with console.create_client(console.tokens.console, verify=context) as client:
        assert client.get_json("cameras")[0]["name"] == "door"
        assert "Secure" in client.get("/").headers["set-cookie"]
    assert stat.S_IMODE((state / certificate.KEY_NAME).stat().st_mode) == 0o600
    with ApiClient(console.url.replace("https", "http"), console.tokens.console) as client:
        assert client.get("/").headers["location"] == console.url
        assert "HTTPS only" in client.get("cameras").json()["error"]


def test_the_certificate_is_kept_until_it_is_old(tmp_path):
    path = tmp_path / certificate.CERTIFICATE_NAME
    certificate.create_tls_context(View(), tmp_path)
    first = path.read_bytes()
    certificate.create_tls_context(View(), tmp_path)
    assert path.read_bytes() == first
    os.utime(path, (0, 0))
    certificate.create_tls_context(View(), tmp_path)
    assert path.read_bytes() != first


def test_a_given_certificate_and_a_non_ascii_token(start_console, tmp_path, capfd):
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    issued.private_key_pem.write_to_path(tmp_path / "key.pem")
    (tmp_path / "token").write_text("correct horse & bättery")
    console = start_console(
        view='cert_file = "cert.pem"\ncert_key_file = "key.pem"\ntoken_file = "token"'
    )
    with console.create_client("correct horse & bättery", verify=context) as client:
        assert client.get("cameras").status_code == 200
    assert "horse" not in capfd.readouterr().err
    swapped = View(cert_file=tmp_path / "key.pem", cert_key_file=tmp_path / "cert.pem")
    with pytest.raises(EdgedError, match=r"key\.pem .* not a matching"):
        certificate.create_tls_context(swapped, tmp_path)
