"""peer_parsl.py TASKS NODES CORES: runs one-line tasks through Parsl in one Slurm job, on loopback."""

import sys
import time
from pathlib import Path

import parsl
from parsl.executors import HighThroughputExecutor
from parsl.launchers import SrunLauncher
from parsl.providers import SlurmProvider


@parsl.bash_app
def write(number):
    return f"echo {number} > {number}.txt"


def main(tasks, nodes, cores):
    start = time.perf_counter()
    provider = SlurmProvider(partition="cm", nodes_per_block=nodes, init_blocks=1, launcher=SrunLauncher())
    # The nodes' cores are made up, so Parsl must not count this machine's.
    executor = HighThroughputExecutor(
        address="127.0.0.1", max_workers_per_node=cores, cores_per_worker=0.01, provider=provider
    )
    config = parsl.Config([executor], strategy_period=0.2, usage_tracking=0, initialize_logging=False)
    with parsl.load(config):
        for future in [write(number) for number in range(1, tasks + 1)]:
            future.result()
        Path("seconds").write_text(str(time.perf_counter() - start))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
