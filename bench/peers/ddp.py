"""Times a job's step under PyTorch's DistributedDataParallel on Gloo, as a rank that Open MPI's mpirun started.

    python -m peers.ddp JOB.json STEPS STORE

The job's batch is that of one rank. The ranks meet through the file STORE, and rank 0 prints the milliseconds a step.
"""

import json
import os
import sys
import time
from pathlib import Path

import torch
from torch import distributed

from . import with_torch
from .job import random_batch

WARM_UP = 3


def main() -> None:
    job, steps, store = json.loads(Path(sys.argv[1]).read_text()), int(sys.argv[2]), Path(sys.argv[3])
    rank, ranks = int(os.environ["OMPI_COMM_WORLD_RANK"]), int(os.environ["OMPI_COMM_WORLD_SIZE"])
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", init_method=store.as_uri(), rank=rank, world_size=ranks)
    step = with_torch.build(job, *random_batch(job), compiled=False, update_only=False, distributed=ranks > 1)
    for _ in range(WARM_UP):
        step()
    start = time.perf_counter()
    for _ in range(steps):
        step()
    if rank == 0:
        print((time.perf_counter() - start) * 1e3 / steps, flush=True)
    distributed.barrier()
    os._exit(0)  # Gloo's threads now and then abort an orderly exit


main()
