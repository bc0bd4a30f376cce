"""The plan's estimates against what the tasks then take, on data that no estimate was fitted to.

Each case has a work folder of its own, so no history corrects its estimate.
"""

import statistics

import laspy
import numpy as np
from harness import DATA, Row, job
from scipy.spatial import KDTree

MEGABYTE = 1e6


def outcome(bench, stage):
    """A task's estimated time over its real one, its estimated memory and its peak."""
    flow = bench.flow(stage)
    (placement,) = flow.json("plan", "flow.yaml")["stages"][0]["placements"]
    runs = [(flow.run().peak_bytes, flow.results()[0]["seconds"]) for _ in range(bench.repeats)]
    seconds = statistics.median(seconds for _, seconds in runs)
    return placement["seconds"] / seconds, placement["memory_bytes"], max(peak for peak, _ in runs)


def judge(bench, title, stages):
    ratios, memory, peaks = np.transpose([outcome(bench, stage) for stage in stages])
    errors = np.maximum(ratios, 1 / ratios)
    median, close = np.median(errors) - 1, np.mean(errors <= 2)
    fitting = np.count_nonzero((memory >= peaks) & (memory <= 2 * peaks + 64 * MEGABYTE))
    title, count = f"{title}, {len(ratios)} tasks", len(ratios)
    return [
        Row(f"{title}: median error of the time", f"{median:.0%}", "", "", "≤ 30%", median <= 0.3),
        Row("Times within 2×", f"{close:.0%}", "", "", "≥ 90%", close >= 0.9),
        Row(
            "Memory from the peak to twice it and 64 MB",
            f"{fitting} of {count}",
            "",
            "",
            "all",
            fitting == count,
        ),
    ]


def unfitted_clouds():
    random = np.random.default_rng(11)
    real = DATA / "lidar/autzen_trim.las"
    if real.exists():
        points = laspy.read(real).xyz
        yield np.vstack([points + np.array([0, copy * np.ptp(points[:, 1]), 0]) for copy in range(12)])
    yield np.cumsum(random.normal(size=(900_000, 3)), axis=0)
    yield random.standard_t(4, (2_500_000, 2))
    shell = random.normal(size=(500_000, 3))
    yield shell / np.linalg.norm(shell, axis=1)[:, None] * random.integers(1, 5, (len(shell), 1))
    for rows, columns, hidden in [(200_000, 5, 4), (60_000, 9, 7), (40_000, 24, 9), (25_000, 150, 5)]:
        centres = random.uniform(0, 15, (7, hidden))
        yield np.tanh(random.normal(centres[np.arange(rows) % 7]) @ random.normal(0, 0.03, (hidden, columns)))


def dbscan_stages(bench):
    for number, points in enumerate(unfitted_clouds()):
        path = bench.folder / f"cloud-{number}.npy"
        np.save(path, points)
        tree, sample = KDTree(points, balanced_tree=False), points[:: len(points) // 200]
        for neighbours, min_points in [(2, 3), (7, 6), (25, 16), (25, 80), (300, 8), (300, 250)]:
            eps = float(np.median(tree.query(sample, [neighbours + 1])[0]))
            yield {"uses": "cluster", "in": {"data": path}, "with": {"eps": eps, "min_points": min_points}}


@job("estimates-dbscan")
def dbscan(bench):
    return judge(bench, "DBSCAN's estimates", dbscan_stages(bench))
