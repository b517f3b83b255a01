"""A rank of a synchronous PyTorch job: each step waits for this node's emulated GPU, and then for all ranks.

torchrun --nnodes 2 ... synchronous_job.py STEPS WORKLOAD...
"""

import os
import sys

import torch
import torch.distributed as dist
from emulated_job import Work

if __name__ == "__main__":
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    gpus = [int(index) for index in os.environ["ROCR_VISIBLE_DEVICES"].split(",")]
    for _ in range(int(sys.argv[1])):
        Work(sys.argv[2:], gpus, steps=1).wait(1)
        model(torch.ones(4)).sum().backward()
        optimizer.step()
    dist.destroy_process_group()
