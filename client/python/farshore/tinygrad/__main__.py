"""Runs a Python script or module, unedited, with FARSHORE as tinygrad's device."""

import argparse
import os

from farshore import _scripts


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m farshore.tinygrad", description=__doc__)
    _scripts.add_arguments(parser)
    command = parser.parse_args()

    if "FARSHORE" not in os.environ.get("DEV", "").upper():
        os.environ["DEV"] = "FARSHORE"
    # Child processes inherit DEV, and so need the device too.
    for_children = os.path.join(os.path.dirname(__file__), "for_children")
    os.environ["PYTHONPATH"] = os.pathsep.join(
        filter(None, (for_children, os.environ.get("PYTHONPATH")))
    )
    _scripts.run(parser, command)


if __name__ == "__main__":
    main()
