"""`leafindex reindex` as a Ray job, with the same options.

ray job submit --working-dir jobs -- python reindex.py --ray auto --profile standard
"""

import sys

from leafindex.cli.app import main

if __name__ == "__main__":
    sys.argv.insert(1, "reindex")
    main(job=True)
