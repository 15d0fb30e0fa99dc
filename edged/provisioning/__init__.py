"""`edged init`: create or complete a site's config, secrets and broker settings.

Every step adds what is missing and keeps what exists, so a second run changes nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from edged.config import Camera, Config, Scanner
from edged.provisioning import cameras, controllers, mosquitto
from edged.provisioning.config_file import CONFIG_NAME, ConfigFile
from edged.provisioning.files import FileWriter

__all__ = ["CONFIG_NAME", "Options", "Result", "provision"]

BROKER_PASSWORD_NAME = "mqtt-password"


@dataclass(frozen=True)
class Options:
    """The options of `edged init`; its `--help` describes them."""

    directory: Path
    mosquitto_directory: Path
    sources: Sequence[str] = ()
    scan: bool = True
    broker_url: str | None = None
    broker_port: int = 1883
    enable_console: bool = False


@dataclass
class Result:
    config: Config
    changed_paths: list[Path]
    warnings: list[str]
    broker_settings_path: Path | None
    """The generated mosquitto.conf; None with an existing broker."""


def provision(options: Options) -> Result:
    """Validate the new config first, and write it last, so that it never names a missing file."""
    config_file, warnings = ConfigFile(options.directory / CONFIG_NAME), list[str]()
    _add_cameras(config_file, options, warnings)
    broker_password = _configure_broker(config_file, options, warnings)
    if config_file.is_new or options.enable_console:
        config_file.enable_console()
    config_file.add_missing_keys()
    config = config_file.validate()

    writer = FileWriter()
    devices: list[Camera | Scanner] = [*config.cameras, *config.scanners]
    key_paths = {d.name: path for d in devices if (path := d.key_file or config.key_file)}
    for path in config_file.new_secret_paths:
        writer.create_secret(path)
    if broker_password:
        writer.write_secret(options.directory / BROKER_PASSWORD_NAME, broker_password)
    if len(set(key_paths.values())) < len(key_paths):
        warnings.append(
            "several cameras share one key, so one door's controller can sign for another: "
            "give each [[camera]] its own key_file"
        )

    owns_broker = _owns_broker(config, options)
    for name, key_path in key_paths.items():
        controllers.write_bundle(writer, options.directory, config, name, key_path, owns_broker)
    if owns_broker:
        mosquitto.configure(writer, options.mosquitto_directory, options.directory, config)
    else:
        writer.write(options.directory / "mosquitto.acl", mosquitto.build_acl(config))
    config_file.save(writer)
    settings_path = options.mosquitto_directory / mosquitto.SETTINGS_NAME if owns_broker else None
    return Result(config, writer.changed_paths, warnings, settings_path)


def _add_cameras(config_file: ConfigFile, options: Options, warnings: list[str]) -> None:
    for argument in options.sources:
        config_file.add_camera(*cameras.parse_source_argument(argument))
    if options.scan and not options.sources:
        for source in cameras.find_cameras(warnings.append):
            config_file.add_camera(None, source)
    if not config_file.device_names:
        source = cameras.get_default_source()
        config_file.add_camera(None, source)
        warnings.append(
            f'no camera found, so source = "{source}" is assumed; the service waits for it'
        )


def _configure_broker(config_file: ConfigFile, options: Options, warnings: list[str]) -> str | None:
    """Fill in [broker], and return the password to store, if the user supplied one."""
    if options.broker_url:
        return config_file.set_broker(options.broker_url, BROKER_PASSWORD_NAME)
    if not config_file.is_new:
        return None
    url = f"mqtt://localhost:{options.broker_port}"
    if foreign_path := mosquitto.find_foreign_settings(options.mosquitto_directory):
        warnings.append(
            f"{foreign_path} already configures Mosquitto, so it is left unchanged; if it requires "
            "a login, run `edged init --broker mqtt://USER:PASSWORD@localhost`"
        )
        return config_file.set_broker(url, BROKER_PASSWORD_NAME)
    mosquitto.get_version()  # Fails before anything is written if Mosquitto is not installed.
    config_file.use_local_broker(url, mosquitto.DAEMON_USER, BROKER_PASSWORD_NAME)
    return None


def _owns_broker(config: Config, options: Options) -> bool:
    """Whether the config uses a local Mosquitto whose settings `edged init` generates."""
    is_local = urlsplit(config.broker.url).hostname == "localhost"
    has_login = config.broker.username == mosquitto.DAEMON_USER and config.broker.password_file
    is_generated = mosquitto.is_generated(options.mosquitto_directory)
    can_generate = not (
        options.broker_url or mosquitto.find_foreign_settings(options.mosquitto_directory)
    )
    return bool(is_local and has_login and (is_generated or can_generate))
