"""DBSCAN against the dbscan package and scikit-learn."""

from functools import partial

import clouds
import numpy as np
from harness import Row, job, read_labels, require, speed_row

HARD_CASE_SECONDS = 10
# The dbscan package misses a few neighbours in three dimensions, and many if the cloud is very wide.
PEER_ERROR_RATE = 0.01


class Case:
    """A cloud in a file, and the ways to cluster it."""

    def __init__(self, bench, cloud):
        self.bench = bench
        self.labels = cloud.labels
        self.path = cloud.write(bench.folder)
        self.values = {"eps": cloud.eps, "min_points": cloud.min_points}
        self.stage = {
            "uses": "cluster",
            "in": {"data": self.path},
            "with": {"method": "dbscan"} | self.values,
        }
        self.flow = bench.flow(self.stage)
        self.title = (
            f"DBSCAN, {len(cloud.points) / 1e6:.1f}M points, {cloud.title}, "
            f"eps {cloud.eps:g}, min_points {cloud.min_points}"
        )

    def check(self, flow):
        wrong = np.count_nonzero(read_labels(flow.output("labels")) != self.labels)
        require(wrong == 0, f"{wrong} labels differ from the oracle's")

    def error_rate(self, peer):
        """The share of points that a peer wrongly calls noise or not. Its cluster numbers are its own."""
        return np.mean((read_labels(peer.result) < 0) != (self.labels < 0))

    def acceptable(self, peer):
        return self.error_rate(peer) <= PEER_ERROR_RATE

    def compare(self, libraries, target, **limit):
        peers = [self.bench.peer("cluster", name, data=self.path, **self.values) for name in libraries]
        ours, peer, theirs = self.bench.against_fastest(self.flow, peers, acceptable=self.acceptable, **limit)
        self.check(self.flow)
        name = peer.name + (" (inexact)" if theirs.finished and self.error_rate(peer) > 0 else "")
        return ours, speed_row(self.title, ours, name, theirs, target)


@job("dbscan-large-eps-large-min", 3, 100)
@job("dbscan-large-eps-small-min", 3, 5)
@job("dbscan-small-eps-large-min", 1, 20)
@job("dbscan-small-eps-small-min", 0.6, 5)
def five_million(bench, eps, min_points):
    case = Case(bench, clouds.airborne(20, eps, min_points))
    ours, row = case.compare(["dbscan"], 3)
    each = ours.peak_bytes / len(case.labels)
    return [row, Row("Its peak memory", f"{each:.0f} bytes a point", "", "", "< 100 bytes", each < 100)]


@job("dbscan-scikit-learn")
def against_scikit_learn(bench):
    yield Case(bench, clouds.airborne(4, 0.6, 5)).compare(["scikit-learn"], 1)[1]


@job("dbscan-hard-outlier", clouds.far_outlier)
@job("dbscan-hard-near-cells", clouds.near_cells)
@job("dbscan-hard-duplicates", clouds.duplicates)
@job("dbscan-hard-uneven", clouds.uneven)
@job("dbscan-hard-min-1000", partial(clouds.airborne, 4, 7, 1000))
@job("dbscan-hard-min-2", partial(clouds.airborne, 4, 0.6, 2))
@job("dbscan-hard-huge-eps", clouds.huge_eps)
@job("dbscan-hard-tiny-eps", partial(clouds.airborne, 4, 0.15, 2))
@job("dbscan-hard-flat", clouds.flat)
def hard_case(bench, make_cloud):
    yield Case(bench, make_cloud()).compare(["dbscan", "scikit-learn"], 1, limit=HARD_CASE_SECONDS)[1]


@job("dbscan-grid")
def grid(bench):
    cloud = clouds.airborne(4, 3, 100)
    path = cloud.write(bench.folder)
    sweep = {"eps": [0.6, 0.8, 1, 1.5, 2, 3], "min_points": [5, 10, 15, 20, 30, 50, 75, 100]}
    stage = {"uses": "cluster", "in": {"data": path}}
    flow = bench.flow(stage | {"sweep": sweep})
    ours, peer, theirs = bench.against_fastest(
        flow, [bench.peer("cluster_grid", "dbscan", data=path, **sweep)]
    )
    members = flow.results()
    require(len(members) == 48, f"the grid has {len(members)} members")
    for member in members:
        alone = bench.flow(stage | {"with": member["params"]})
        alone.run()
        labels = read_labels(member["outputs"]["labels"])
        require(
            np.array_equal(labels, read_labels(alone.output("labels"))), f"{member['params']} differs alone"
        )
    require(np.array_equal(labels, cloud.labels), "the last member's labels differ from the oracle's")
    title = f"DBSCAN, {len(labels) / 1e6:.1f}M points, {cloud.title}, 6 eps × 8 min_points"
    yield speed_row(title, ours, f"{peer.name} in a loop", theirs, 10)


@job("dbscan-threads")
def threads(bench):
    case = Case(bench, clouds.airborne(20, 0.6, 5))
    yield bench.threads(case.title, case.stage, case.check)


@job("dbscan-growth")
def growth(bench):
    small, large = (Case(bench, clouds.airborne(copies, 0.6, 5)) for copies in (2, 20))
    rows = bench.growth(large.title, small.flow.run, large.flow.run)
    large.check(large.flow)
    return rows
