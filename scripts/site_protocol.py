"""Measure site calibration through `edged train` and `edged check`.

    python scripts/site_protocol.py SITE... [--protocol half|household|new-attack] [--json]

SITE holds live/ and spoof/<type>/, and each recording's name starts with its person (`p07_...`).
No person is on both sides of a split.

half:        calibrate on every second person, test on the others, and swap.
household:   calibrate on three people and test on the rest, over eight seeded draws.
new-attack:  as half, with one attack type left out of calibration and tested alone.

An attack counts as accepted if it was ever `live`, and a live clip only if its verdict is `live`.
A refused calibration writes no model, so it is counted and has no attempts.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from tabulate import tabulate

from edged.datasets.directories import find_recordings

PROTOCOLS = ("half", "household", "new-attack")
HOUSEHOLD_SIZE, HOUSEHOLD_DRAWS = 3, 8
COUNTS = ("calibrations", "refusals", "attacks", "attacks_accepted", "live", "live_rejected")


def generate_splits(recordings, protocol):
    """Yield (calibration recordings, test recordings)."""
    people = sorted({recording.person for recording in recordings})
    if "" in people:
        sys.exit("every recording's name must start with its person, as in p07_hall.mp4")
    selections = [people[0::2], people[1::2]]
    if protocol == "household":
        generators = map(np.random.default_rng, range(HOUSEHOLD_DRAWS))
        selections = [random.choice(people, HOUSEHOLD_SIZE, False) for random in generators]
    for selection in selections:
        calibration = [recording for recording in recordings if recording.person in selection]
        test = [recording for recording in recordings if recording.person not in selection]
        if protocol != "new-attack":
            yield calibration, test
            continue
        for attack in sorted({recording.attack for recording in recordings if not recording.live}):
            yield (
                [recording for recording in calibration if recording.attack != attack],
                [recording for recording in test if recording.live or recording.attack == attack],
            )


def run_edged(*arguments):
    """Return the command's JSON lines. Status 1 is a result, and any other failure is fatal."""
    command = [sys.executable, "-m", "edged", *map(str, arguments), "--json"]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode not in (0, 1) or not process.stdout:
        sys.exit(process.stderr)
    return [json.loads(line) for line in process.stdout.splitlines()]


def train_model(site_directory, recordings, model_path):
    """Calibrate on links to `recordings`, and return the result of `edged train`."""
    with tempfile.TemporaryDirectory(prefix="edged-") as directory:
        for recording in recordings:
            link = Path(directory, recording.name)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to((site_directory / recording.name).resolve())
        return run_edged("train", directory, "--out", model_path)[-1]


def evaluate_site_protocol(site_directory, protocol="half"):
    """Return each of COUNTS, summed over the protocol's splits."""
    site_directory, counts = Path(site_directory), Counter(dict.fromkeys(COUNTS, 0))
    for calibration, test in generate_splits(find_recordings(site_directory), protocol):
        with tempfile.TemporaryDirectory(prefix="edged-") as directory:
            model_path = Path(directory, "site.onnx")
            counts["calibrations"] += 1
            if not train_model(site_directory, calibration, model_path)["passed"]:
                counts["refusals"] += 1
                continue
            paths = [site_directory / recording.name for recording in test]
            results = run_edged("check", "--model", model_path, *paths)
        for recording, result in zip(test, results, strict=True):
            if recording.live:
                counts.update(live=1, live_rejected=int(result["verdict"] != "live"))
            else:
                counts.update(attacks=1, attacks_accepted=int(result["ever_live"]))
    return dict(counts)


def format_rate(count, total):
    return f"{count / total:.1%} ({count} of {total})" if total else "-"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sites", metavar="SITE", type=Path, nargs="+")
    parser.add_argument("--protocol", choices=PROTOCOLS, action="append")
    parser.add_argument("--json", action="store_true", help="print one JSON object per row")
    options, rows = parser.parse_args(), []
    for site in options.sites:
        for protocol in options.protocol or PROTOCOLS:
            counts = evaluate_site_protocol(site, protocol)
            if options.json:
                print(json.dumps({"site": site.name, "protocol": protocol} | counts), flush=True)
            refusals = f"{counts['refusals']} of {counts['calibrations']}"
            apcer = format_rate(counts["attacks_accepted"], counts["attacks"])
            bpcer = format_rate(counts["live_rejected"], counts["live"])
            rows.append([site.name, protocol, refusals, apcer, bpcer])
    if not options.json:
        print(tabulate(rows, ["Site", "Protocol", "Refused", "APCER", "BPCER"], "github"))


if __name__ == "__main__":
    main()
