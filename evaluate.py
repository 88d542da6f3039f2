"""The same as `ner evaluate`."""

import sys

from ner.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
