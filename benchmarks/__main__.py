"""Every benchmark in turn, and then all the targets in one table: python -m benchmarks"""

import argparse
import subprocess
import sys

from benchmarks.rig.processes import ENVIRONMENT, ROOT
from benchmarks.rig.tables import MET, MISSED, TARGET_COLUMNS, heading

BENCHMARKS = (
    "cpu",
    "unsaturated",
    "latency",
    "startup",
    "scale",
    "writes",
    "outcomes",
    "browse",
    "breadth",
    "compare",
    "export",
    "evals",
    "decisions",
    "rollouts",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=BENCHMARKS)
    judged, failed = [], []
    for name in parser.parse_args().only:
        print(f"\n## python -m benchmarks.{name}", flush=True)
        command = [sys.executable, "-m", f"benchmarks.{name}"]
        with subprocess.Popen(
            command, cwd=ROOT, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True
        ) as process:
            for line in process.stdout:
                print(line, end="", flush=True)
                if line.endswith((f"| {MET} |\n", f"| {MISSED} |\n")):
                    judged.append(line)
        if process.returncode:
            failed.append(name)
    print("\n## Targets")
    heading(*TARGET_COLUMNS)
    print(*judged, sep="", end="")
    if failed:
        sys.exit(f"These did not finish: {', '.join(failed)}")


if __name__ == "__main__":
    main()
