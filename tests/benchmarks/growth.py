"""Runs each case of `cases` at its usual size and ten times it, each time in a new process.

Time is the processor's, over all threads, which other programs hardly disturb.
Memory is the most that a step adds to what the process held before it, as Linux counts it.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

from tests.benchmarks.cases import CASES

HEADING = f"{'Work':<44}{'Usual':>11}{'Ten times':>12}{'Growth':>8}{'Usual':>12}{'Ten times':>12}{'Growth':>8}"

# Each step is timed once, and larger data leaves the processor's caches, so ten times the job may cost a little more.
MOST_GROWTH = 11
# Less than these is noise, and counts as these.
_LEAST_MILLISECONDS, _LEAST_MEGABYTES = 20, 20


@dataclass(frozen=True)
class Growth:
    work: str
    times: tuple[float, float]
    peaks: tuple[float, float]

    @property
    def growths(self):
        pairs = ((self.times, _LEAST_MILLISECONDS), (self.peaks, _LEAST_MEGABYTES))
        return [max(large, least) / max(usual, least) for (usual, large), least in pairs]

    @property
    def missed(self):
        return max(self.growths) > MOST_GROWTH

    def __str__(self):
        parts = zip((self.times, self.peaks), ("ms", "MB"), self.growths, strict=True)
        figures = " ".join(f"{a:>8,.0f} {unit}{b:>9,.0f} {unit}{growth:>7.1f}x" for (a, b), unit, growth in parts)
        return f"{self.work:<44}{figures}  {'missed' if self.missed else 'met'}"


def compare(name):
    case = CASES[name]
    usual, large = (_in_new_process(name, size) for size in (case.usual, 10 * case.usual))
    print(f"{case.usual:,} and {10 * case.usual:,} {case.unit}", flush=True)
    for step in usual:
        yield Growth(f"  {step}", *zip(usual[step], large[step], strict=True))


def _in_new_process(name, size):
    with tempfile.TemporaryDirectory(dir=".") as folder, chdir(folder):
        CASES[name].write(size)
        subprocess.run([sys.executable, "-m", __name__, name, str(size)], stdout=subprocess.DEVNULL, check=True)
        return json.loads(Path("figures").read_text())


def _megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def _run(name, size):
    os.environ["ZEUS_NB_HOME"] = str(Path("home").absolute())
    figures = {}
    for step, work in CASES[name].steps(size):
        Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
        before, started = _megabytes("VmRSS"), time.process_time()
        work()
        figures[step] = (time.process_time() - started) * 1000, max(0, _megabytes("VmHWM") - before)
    Path("figures").write_text(json.dumps(figures))


if __name__ == "__main__":
    _run(sys.argv[1], int(sys.argv[2]))
