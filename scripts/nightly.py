"""The same as `evaluator nightly`."""

import sys

from evaluator.cli import main

main(["nightly", *sys.argv[1:]], prog_name="evaluator")
