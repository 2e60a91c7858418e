#!/usr/bin/env python3
"""Fails if CTest's JUnit report holds a skip that tests/expected_skips.txt does not list.

A skip inside a program that passed counts too, whether GoogleTest or pytest reported it.
"""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

EXPECTED_SKIPS = Path(__file__).resolve().parents[1] / "tests/expected_skips.txt"
GOOGLETEST_SKIP = re.compile(r"^\S+:\d+: Skipped\n(.*?)^\[  SKIPPED \] ", re.MULTILINE | re.DOTALL)
PYTEST_SKIP = re.compile(r"^SKIPPED \[\d+\] \S+: (.*)", re.MULTILINE)


class Skip(NamedTuple):
    test: str
    reason: str

    def __str__(self) -> str:
        return f"{self.test} | {self.reason}"


def read_patterns(file: Path) -> list[Skip]:
    lines = [line for line in file.read_text().splitlines() if line and not line.startswith("#")]
    return [Skip(*(field.strip() for field in line.split(" | "))) for line in lines]


def read_skips(report: Path) -> Iterator[Skip]:
    for case in ElementTree.parse(report).iter("testcase"):
        output = case.findtext("system-out", "")
        reasons = GOOGLETEST_SKIP.findall(output) + PYTEST_SKIP.findall(output)
        if not reasons and case.get("status") in ("notrun", "disabled"):
            reasons = ["it gave no reason"]
        for reason in reasons:
            yield Skip(case.attrib["name"].partition("  #")[0], " ".join(reason.split()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path, help="the file of ctest --output-junit")
    patterns = read_patterns(EXPECTED_SKIPS)
    counts: Counter[Skip] = Counter()
    unexpected = []
    for skip in read_skips(parser.parse_args().report):
        if matches := [pattern for pattern in patterns if all(map(fnmatchcase, skip, pattern))]:
            counts[matches[0]] += 1
        else:
            unexpected.append(skip)
    for pattern, count in counts.most_common():
        print(f"{count:4} skipped as expected: {pattern}")
    for skip in unexpected:
        print(f"Skipped, but not listed in tests/{EXPECTED_SKIPS.name}: {skip}")
    return 1 if unexpected else 0


if __name__ == "__main__":
    sys.exit(main())
