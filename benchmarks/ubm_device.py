"""Time UBM passes on a PyTorch device against the CPU path, and compare their results.

python benchmarks/ubm_device.py FEATURES.npy [DEVICE] [COPIES]
"""

import sys
import timeit

import numpy as np
import torch

from senone import train_ubm
from senone.estimation.ranks import Ranks
from senone.estimation.workers import Workers
from senone.gmm.device import Device
from senone.ubm.em import Em, Settings


def main(path, device="cuda", copies="16"):
    frames = np.load(path).astype(np.float32)
    name = torch.cuda.get_device_name() if device.startswith("cuda") else device
    many = np.tile(frames, (int(copies), 1))
    print(f"{name}; {len(many):,} frames of {many.shape[1]} dimensions; best of 3\n")
    print(
        "| Pass | Threads | CPU s | Device s | Log-likelihood gap | Largest count gap per frame |"
    )
    print("|---|---|---|---|---|---|")
    diagonal = train_ubm(frames, 1024)
    for kind, ubm in ("diagonal", diagonal), ("full", train_ubm(frames, start=diagonal, full=True)):
        for jobs in 2, None:
            with Workers(jobs) as workers:
                results, seconds = [], []
                for engine in None, Device(device):
                    em = Em(many, 1024, Settings(), workers, Ranks(), engine)
                    results.append(em.statistics(ubm.mixture))
                    runs = timeit.repeat(lambda e=em, u=ubm: e.step(u.mixture), number=1, repeat=3)
                    seconds.append(min(runs))
            cpu, other = results
            gap = abs(cpu.log_likelihood - other.log_likelihood) / len(many)
            counts = np.abs(cpu.moments - other.moments).reshape(1024, -1)[:, 0].max() / len(many)
            times = f"{seconds[0]:.3f} | {seconds[1]:.3f}"
            print(f"| {kind} | {workers.jobs} | {times} | {gap:.1e} | {counts:.1e} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
