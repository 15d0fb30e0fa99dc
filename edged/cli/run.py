"""`edged run`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edged.cli.connection import FILE

if TYPE_CHECKING:
    from edged.config import Config


@click.command()
@click.option("--config", "config_file", type=FILE, help="A TOML file; options override it.")
@click.option("--source", help="0, /dev/video0, picamera, argus, rtsp://..., a video or directory.")
@click.option("--broker", metavar="URL", help="mqtt://HOST[:PORT]  [default: mqtt://localhost]")
@click.option("--name", help="The camera's name in the topics.  [default: door]")
@click.option("--model", type=FILE, help="A face model.  [default: the starter model]")
@click.option("--loop", is_flag=True, help="Start a recording again at its end.")
@click.option("--key-file", type=FILE, help="Sign verdicts with this key.")
@click.option(
    "--detector",
    type=click.Choice(["yunet", "cascade"]),
    help="The face detector; cascade needs no download.  [default: yunet]",
)
@click.option("--no-second-opinion", is_flag=True, help="Score with the descriptors alone.")
@click.option("--view", is_flag=True, help="Serve the console, by default on 127.0.0.1:8080.")
@click.option("-v", "--verbose", is_flag=True, help="Log each change of verdict, as on a terminal.")
def run(
    config_file: Path | None,
    source: str | None,
    broker: str | None,
    name: str | None,
    model: Path | None,
    loop: bool,
    key_file: Path | None,
    detector: str | None,
    no_second_opinion: bool,
    view: bool,
    verbose: bool,
) -> None:
    """Analyse the cameras and scanners, and publish their verdicts over MQTT.

    SIGHUP reloads the models and the camera settings. Exit status: 0 stopped or played to the end,
    1 a failure that a restart may fix, 2 bad input.
    """
    from edged import EdgedError
    from edged.config import Camera, Config, View, load_config, override_fields
    from edged.system import logs

    def read_config() -> Config:
        config = load_config(config_file) if config_file else Config()
        cameras = config.cameras
        if len(cameras) > 1 and (source is not None or name is not None):
            raise EdgedError("--source and --name are for one camera, and the config has several")
        if source is not None and not cameras:
            cameras = (Camera(source),)
        return override_fields(
            config,
            cameras=tuple(
                override_fields(
                    camera,
                    source=source,
                    name=name,
                    loop=loop or None,
                    model=camera.model and model,
                    key_file=camera.key_file and key_file,
                )
                for camera in cameras
            ),
            broker=override_fields(config.broker, url=broker),
            model=model,
            key_file=key_file,
            detector=detector,
            second_opinion=False if no_second_opinion else None,
            view=config.view or (View() if view else None),
        )

    from edged.daemon import run_daemon

    logs.configure_logging(verbose or sys.stderr.isatty())
    sys.exit(run_daemon(read_config))
