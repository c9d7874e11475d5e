"""Runs a user's script or module as `python` would, for the packages that need no edit."""

import argparse
import os
import runpy
import sys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", dest="module", action="store_true", help="run a module by its name")
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)


def run(parser: argparse.ArgumentParser, command: argparse.Namespace) -> None:
    sys.argv = [command.script, *command.arguments]
    if command.module:
        runpy.run_module(command.script, run_name="__main__", alter_sys=True)
    elif os.path.exists(command.script):
        sys.path[0] = os.path.dirname(os.path.realpath(command.script))
        runpy.run_path(command.script, run_name="__main__")
    else:
        parser.error(f"there is no file {command.script!r}")
