"""The console's TLS context, with a self-signed certificate unless one is configured."""

import ipaddress
import socket
import ssl
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from edged.config import View
from edged.errors import EdgedError
from edged.system.state import write_private_file

CERTIFICATE_NAME, KEY_NAME = "console-certificate.pem", "console-key.pem"
VALIDITY = timedelta(days=820)
"""Apple's systems reject a server certificate that is valid for more than 825 days."""
RENEWAL_AGE = timedelta(days=730)


def create_tls_context(view: View, state_directory: Path) -> ssl.SSLContext:
    certificate_path, key_path = view.cert_file, view.cert_key_file
    if certificate_path is None:
        certificate_path, key_path = state_directory / CERTIFICATE_NAME, state_directory / KEY_NAME
        if not (key_path.exists() and _is_current(certificate_path)):
            certificate, key = generate_certificate(view.host)
            certificate_path.unlink(missing_ok=True)  # An interruption leaves no mismatched pair.
            write_private_file(key_path, key)
            write_private_file(certificate_path, certificate)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate_path, key_path, password="")
    except OSError as error:
        is_invalid = isinstance(error, ssl.SSLError)
        cause = "not a matching, unencrypted PEM pair" if is_invalid else error.strerror
        raise EdgedError(f"cannot load {certificate_path} and {key_path}: {cause}") from None
    return context


def _is_current(path: Path) -> bool:
    return path.exists() and time.time() - path.stat().st_mtime < RENEWAL_AGE.total_seconds()


def generate_certificate(host: str) -> tuple[bytes, bytes]:
    """Return a PEM certificate for `host` and this machine's names and addresses, and its key."""
    # These take 7 MB, and are needed once in two years.
    import psutil
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    machine = socket.gethostname()
    hosts = {host or machine, "localhost", machine, f"{machine}.local"} | {
        address.address.partition("%")[0]
        for addresses in psutil.net_if_addrs().values()
        for address in addresses
        if address.family in (socket.AF_INET, socket.AF_INET6)
    }
    names: list[x509.GeneralName] = []
    for name in sorted(hosts):
        try:
            names.append(x509.IPAddress(ipaddress.ip_address(name)))
        except ValueError:
            names.append(x509.DNSName(name.encode("idna").decode()))
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"edged {machine}"[:64])])
    start = datetime.now(UTC) - timedelta(days=1)
    serial_number = x509.random_serial_number()
    certificate = (
        x509.CertificateBuilder(
            subject, subject, key.public_key(), serial_number, start, start + VALIDITY
        )
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([x509.OID_SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    return certificate.public_bytes(pem), key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
