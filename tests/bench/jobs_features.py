"""Attribute profiles, against Higra."""

import numpy as np
from harness import job, require, speed_row
from jobs_formats import load
from scipy.ndimage import gaussian_filter

THRESHOLDS = {"area": [100, 500, 1000, 5000], "inertia": [0.2001, 0.3001, 0.4001, 0.5001]}


@job("features-sdap")
def sdap(bench):
    """Like principal components, the bands have regions of all sizes and hardly two equal values."""
    noise = np.random.default_rng(1).normal(size=(617, 1417, 2))
    path = bench.folder / "bands.npy"
    np.save(path, sum(width * gaussian_filter(noise, (width, width, 0)) for width in (1, 4, 16)).astype("f4"))
    values = {"method": "sdap", "components": 0, "deviation": []} | THRESHOLDS
    flow = bench.flow({"uses": "features", "in": {"data": path}, "with": values})
    peer = bench.peer("sdap", "Higra", data=path, **THRESHOLDS)
    ours, theirs = bench.medians(flow.run, peer.run)
    same = np.isclose(load(flow.output("data")), load(peer.result), rtol=0, atol=1e-6).mean()
    require(same > 0.9999, f"only {same:.2%} of the values equal Higra's")
    yield speed_row("SDAP, 617 × 1417 pixels, 2 bands, 8 thresholds", ours, "Higra", theirs, 2)
