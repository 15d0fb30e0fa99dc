"""TLS to the broker. The certificate chain and the host are always verified."""

import ipaddress
import ssl
from typing import Any

from edged.config import Broker
from edged.errors import EdgedError


def create_tls_context(broker: Broker) -> ssl.SSLContext:
    """Return a context that also accepts the certificates of Mosquitto's manual."""
    current_path = broker.ca_file
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
        if broker.cert_file:
            current_path = broker.cert_file
            context.load_cert_chain(broker.cert_file, broker.cert_key_file, password="")
    except OSError as error:
        cause = "not usable PEM" if isinstance(error, ssl.SSLError) else error.strerror
        key_suffix = " or its key" if current_path == broker.cert_file else ""
        raise EdgedError(f"{current_path}{key_suffix}: {cause}") from None
    # Strict mode rejects a CA without the key usage extension, which `openssl req -x509` omits.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if _parse_address(broker.address.host):
        context.check_hostname, context.sslsocket_class = False, _AddressVerifyingSocket
    return context


class _AddressVerifyingSocket(ssl.SSLSocket):
    """Matches an IP address as Mosquitto's clients do. OpenSSL never tries the common name."""

    def do_handshake(self, block: bool = False) -> None:
        super().do_handshake(block)
        certificate: dict[str, Any] = self.getpeercert() or {}
        if alternative_names := certificate.get("subjectAltName"):
            names = [value for kind, value in alternative_names if kind == "IP Address"]
        else:
            fields = [field for name in certificate.get("subject", ()) for field in name]
            names = [value for kind, value in fields if kind == "commonName"]
        expected = _parse_address(self.server_hostname or "")
        if not expected or expected not in map(_parse_address, names):
            self.close()
            message = f"IP address mismatch, certificate is not valid for '{self.server_hostname}'"
            raise ssl.SSLCertVerificationError(ssl.SSL_ERROR_SSL, message)


def _parse_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text.strip())
    except ValueError:
        return None
