"""The console's link, as text and as a QR code."""

import io
import socket

import psutil
import segno

from edged.adapters.web import links
from edged.config import Config, read_secret
from edged.system import board


def describe_console(config: Config) -> str:
    """Return the links and a QR code for a terminal. They contain the console's token."""
    if not config.view:
        return "The console is off. To turn it on, run `edged init --console`."
    token_path = links.get_token_path(config.view, config.get_state_directory())
    if not (config.view.token_file or token_path.exists()):
        return "The console's token is generated when the service first starts."
    token = read_secret(token_path)
    # The address comes first, because not every phone resolves a .local name.
    hosts = _get_lan_address(), None
    urls = list(dict.fromkeys(links.build_link(config.view, token, host) for host in hosts))
    qr_code = io.StringIO()
    segno.make(urls[0], error="L", micro=False).terminal(qr_code, compact=True, border=2)
    lines = ["Open the console to aim and calibrate the cameras. Keep the link secret.", *urls]
    if links.uses_tls(config.view) and not config.view.cert_file:
        lines.append("Its certificate is self-signed, so the browser warns once.")
    return qr_code.getvalue() + "\n".join(lines)


def _get_lan_address() -> str | None:
    """Return the IPv4 address of the interface that has the default route."""
    route_table = board.ROOT / "proc/net/route"
    routes = route_table.read_text().splitlines() if route_table.exists() else []
    interfaces = [fields[0] for fields in map(str.split, routes) if fields[1:2] == ["00000000"]]
    addresses = psutil.net_if_addrs().get(interfaces[0], []) if interfaces else []
    return next((entry.address for entry in addresses if entry.family == socket.AF_INET), None)
