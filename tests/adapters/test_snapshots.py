import os
import time

import cv2
import numpy as np

from edged.adapters.snapshots import SnapshotStore
from edged.config import Snapshots
from edged.protocol.messages import Alert
from edged.service.dispatcher import Dispatcher
from edged.service.events import AlertEvent

IMAGE = np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)


def store_snapshots(settings, *camera_names):
    dispatcher = Dispatcher()
    SnapshotStore(settings).subscribe(dispatcher)
    for name in camera_names:
        dispatcher.publish(AlertEvent(name, time.time(), Alert("spoof", 0.02), IMAGE))
    dispatcher.publish(AlertEvent("scanner", time.time(), Alert("spoof", 0.02)))
    dispatcher.close()
    return sorted(settings.folder.iterdir())


def test_a_snapshot_is_a_jpeg_that_only_its_owner_reads(tmp_path):
    [path] = store_snapshots(Snapshots(tmp_path / "new"), "front")
    assert cv2.imread(str(path)).shape == IMAGE.shape
    assert path.stat().st_mode & 0o777 == 0o600


def test_the_oldest_snapshots_are_deleted_at_the_size_limit(tmp_path):
    [first] = store_snapshots(Snapshots(tmp_path), "a")
    os.utime(first, (time.time() - 10,) * 2)
    max_megabytes = 2.5 * first.stat().st_size / 1e6
    paths = store_snapshots(Snapshots(tmp_path, max_megabytes), "b", "c")
    assert [path.name.split("-")[1] for path in paths] == ["b", "c"]


def test_old_snapshots_are_deleted_and_other_files_stay(tmp_path):
    (tmp_path / "spoof-holiday.jpg").write_bytes(b"not a snapshot")
    for path in store_snapshots(Snapshots(tmp_path), "front"):
        os.utime(path, (time.time() - 8 * 86400,) * 2)
    assert store_snapshots(Snapshots(tmp_path, max_days=7)) == [tmp_path / "spoof-holiday.jpg"]
