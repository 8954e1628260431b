"""Bring up Redis, an S3 server and two Ray nodes on loopback, and tear them down afterwards.

python -m cluster                 until Ctrl-C; `source .cluster/env` in another shell
python -m cluster COMMAND...      for as long as the command runs, in the cluster's environment
"""

import os
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from cluster.services import BUCKET, ray_nodes, redis_server, s3_server


def main(command: list[str]) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(os.environ.get("LEAFINDEX_CLUSTER_FOLDER", ".cluster")).absolute()
    with ExitStack() as stack:
        environment = stack.enter_context(s3_server(folder))[0]
        environment["LEAFINDEX_INDEX"] = f"s3://{BUCKET}/index"
        environment["LEAFINDEX_REDIS"] = stack.enter_context(redis_server(folder))[0]
        os.environ.update(environment)
        environment |= stack.enter_context(ray_nodes())
        if command:
            return subprocess.call(command, env=os.environ | environment)
        (settings := folder / "env").touch(0o600)
        stack.callback(settings.unlink)
        settings.write_text(
            "".join(f"export {name}={shlex.quote(value)}\n" for name, value in environment.items())
        )
        print(f"The cluster is up until Ctrl-C. In another shell: source {settings}", flush=True)
        signal.pause()
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        print("The cluster is down.")
