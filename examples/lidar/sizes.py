"""sizes.py LABELS TABLE: lists the size of each cluster, and reports how many are large."""

import json
import os
import sys

import h5py
import numpy as np

LARGE = 100

with h5py.File(sys.argv[1]) as file:
    labels = file["labels"][...]
sizes = np.bincount(labels[labels >= 0])  # Noise is -1.

with open(sys.argv[2], "w") as table:
    print("cluster,points", file=table)
    for cluster, points in enumerate(sizes):
        print(cluster, points, sep=",", file=table)

with open(os.environ["MSAFLOW_METRICS"], "w") as metrics:
    json.dump({"large_objects": int((sizes >= LARGE).sum()), "largest": int(sizes.max(initial=0))}, metrics)
