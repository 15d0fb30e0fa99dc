"""Print the README's table: error rates for each assurance, beside Silent-Face.

    python scripts/accuracy_table.py SITE... [--turns DIRECTORY] [--results FILE]

SITE is laid out as for site_protocol.py. The passive check and Silent-Face judge each clip once.
So does calibration, by the half protocol. --turns adds the challenge, simulated on those clips.
--results stores the counts as they are measured, and a later run measures only what it lacks.
Needs `edged models fetch`.
"""

import argparse
import json
from pathlib import Path

from site_protocol import evaluate_site_protocol, format_rate
from tabulate import tabulate

from edged.datasets.directories import find_recordings
from edged.evaluation.clips import check_recordings
from edged.face.analyzer import FaceAnalyzer
from edged.system.atomic import write_atomically

PEER, PASSIVE, CALIBRATED, CHALLENGE = "Silent-Face", "`passive`", "`calibrated`", "`challenge`"
HEADER = ["Check", "Data", "Attacks passed", "Real people refused"]


def count_errors(trials):
    live, attacks = (
        [trial.verdict.verdict == "live" for trial in trials if trial.recording.live == is_live]
        for is_live in (True, False)
    )
    return {
        "attacks": len(attacks),
        "attacks_accepted": sum(attacks),
        "live": len(live),
        "live_rejected": live.count(False),
    }


def measure_passive(site_directory):
    trial_pairs = check_recordings(
        FaceAnalyzer(allow_fallback=False), find_recordings(site_directory)
    )
    passive_trials, peer_trials = zip(*trial_pairs, strict=True)
    return {PASSIVE: count_errors(passive_trials), PEER: count_errors(peer_trials)}


def measure_calibrated(site_directory):
    return {CALIBRATED: evaluate_site_protocol(site_directory, "half")}


def measure_challenge(turns_directory):
    from challenge_protocol import count_challenge_errors

    return {CHALLENGE: count_challenge_errors(turns_directory)}


def format_table(results):
    """Format `results`, which maps data name -> check -> counts, as Markdown."""
    rows = []
    for check in (PEER, PASSIVE, CALIBRATED, CHALLENGE):
        for name, checks in results.items():
            if counts := checks.get(check):
                refusals = counts.get("refusals")
                note = f" ({refusals} of {counts['calibrations']} refused)" if refusals else ""
                apcer = format_rate(counts["attacks_accepted"], counts["attacks"])
                bpcer = format_rate(counts["live_rejected"], counts["live"])
                rows.append([check + note, f"`{name}`", apcer, bpcer])
    return tabulate(rows, HEADER, "github")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sites", metavar="SITE", type=Path, nargs="+")
    parser.add_argument("--turns", metavar="DIRECTORY", type=Path)
    parser.add_argument("--results", metavar="FILE", type=Path)
    options = parser.parse_args()
    has_results = options.results and options.results.exists()
    results = json.loads(options.results.read_text()) if has_results else {}
    tasks = [(PASSIVE, measure_passive, site) for site in options.sites]
    tasks += [(CALIBRATED, measure_calibrated, site) for site in options.sites]
    tasks += [(CHALLENGE, measure_challenge, options.turns)] if options.turns else []
    for check, measure, directory in tasks:
        checks = results.setdefault(directory.resolve().name, {})
        if check not in checks:
            checks |= measure(directory)
            if options.results:
                write_atomically(options.results, json.dumps(results, indent=1))
    print(format_table(results))


if __name__ == "__main__":
    main()
