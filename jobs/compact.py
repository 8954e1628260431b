"""`leafindex compact` as a Ray job, with the same options.

ray job submit --working-dir jobs -- python compact.py
"""

import sys

from leafindex.cli.app import main

if __name__ == "__main__":
    sys.argv.insert(1, "compact")
    main(job=True)
