"""The stage select, and the choice of the column that holds the labels."""

import h5py
import laspy
import numpy as np
import pytest
from test_formats import write_las

RANDOM = np.random.default_rng(1)


def selected(project, inputs, **values):
    with h5py.File(project.stage("select", inputs, values)["outputs"]["data"]) as file:
        return {name: array[:] for name, array in file.items()}


def test_a_box_some_clusters_and_a_sample_of_those(project):
    points, labels = RANDOM.uniform(0, 10, (200_000, 3)).round(2), RANDOM.integers(-1, 4, 200_000)
    np.save(project.folder / "points.npy", points)
    np.save(project.folder / "labels.npy", labels)
    inputs = {"data": "points.npy", "labels": "labels.npy"}
    found = selected(project, inputs, box=[1, 2, 3, 9], clusters=[0, 3], every=7, columns=[3, 1])
    inside = ((points[:, :2] >= [1, 2]) & (points[:, :2] <= [3, 9])).all(1)
    rows = np.flatnonzero(inside & np.isin(labels, [0, 3]))[::7]
    assert np.array_equal(found["source_rows"], rows)
    assert np.array_equal(found["data"], points[rows][:, [2, 0]])
    assert np.array_equal(found["labels"], labels[rows])

    first = project.stage("select", inputs, {"clusters": "all"})["outputs"]["data"]
    again = selected(project, {"data": first}, every=50_000, columns="2-3")
    assert np.array_equal(again["source_rows"], np.flatnonzero(labels >= 0)[::50_000])
    assert np.array_equal(again["data"], points[again["source_rows"], 1:])


def test_lists_may_hold_references(project):
    np.save(project.folder / "line.npy", np.arange(10.0))
    project.run("""
        params: {box: [2, 4], top: 8}
        stages:
          a: {uses: select, in: {data: line.npy}, with: {box: $params.box}}
          b: {uses: select, in: {data: line.npy}, with: {box: [$a.rows, $params.top]}}
    """)
    assert [project.results(name)[0]["metrics"]["rows"] for name in "ab"] == [3, 6]


def test_a_part_of_an_image(project):
    image, labels = RANDOM.integers(0, 999, (20, 30, 4), np.uint16), RANDOM.integers(0, 3, (20, 30))
    with h5py.File(project.folder / "image.h5", "w") as file:
        file["data"], file["labels"] = image, labels
    found = selected(project, {"data": "image.h5"}, box=[5, 2, 24, 10], every=3, columns=[2, 4])
    assert np.array_equal(found["data"], image[2:11:3, 5:25:3, 1::2])
    assert np.array_equal(found["labels"], labels[2:11:3, 5:25:3])
    masked = selected(project, {"data": "image.h5"}, clusters=2)["data"]
    assert np.array_equal(masked, np.where(labels[..., None] == 2, image, np.nan), equal_nan=True)


@pytest.mark.parametrize("point_format", range(11))
def test_attributes_as_columns(project, point_format):
    cloud = write_las(project.folder / "cloud.las", "1.4", point_format)
    wave = {"wavepacket_index", "wavepacket_offset", "wavepacket_size", "return_point_wave_location"}
    names = [
        name for name in cloud.point_format.dimension_names if name not in wave and name[1:] not in ("", "_t")
    ]
    assert sorted(project.json("inspect", "cloud.las")["attributes"]) == sorted(names)
    found = selected(project, {"data": "cloud.las"}, columns=["Z", *names])
    assert np.array_equal(found["data"], np.column_stack([cloud[name] for name in ["z", *names]]))


def test_extra_bytes_with_scale_and_no_data(project):
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.add_extra_dim(laspy.ExtraBytesParams("normal", "3f4"))
    header.add_extra_dim(laspy.ExtraBytesParams("height", "i2", scales=[0.5], offsets=[100], no_data=[-8]))
    cloud = laspy.LasData(header)
    cloud.x, cloud.height, cloud.normal = [1, 2], np.array([101.5, 96]), [[1, 2, 3], [4, 5, 6]]
    cloud.write(project.folder / "cloud.las")
    found = selected(project, {"data": "cloud.las"}, columns="height,normal_2")["data"]
    assert np.array_equal(found, [[101.5, 2], [np.nan, 5]], equal_nan=True)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"box": [1, 2, 3]}, "box has 3 numbers"),
        ({"box": [5, 1]}, "above its maximum"),
        ({"box": [90, 99]}, "nothing is left"),
        ({"columns": "z"}, "one of x, y"),
        ({"columns": 0}, "its number, from 1"),
        ({"clusters": 1}, "needs labels"),
    ],
)
def test_refusals(project, values, cause):
    project.write("table.csv", "x,y\n1,2\n3,4\n")
    assert cause in project.stage("select", {"data": "table.csv"}, values, status=1)


FEATURES, TRUTH = [[1.5, 2], [3, 4], [5, 6]], [7, 9, 7]
FILES = {
    "bare.csv": "x,y\n1.5,2\n3,4\n5,6\n",
    "all.csv": "x,cover,y\n1.5,7,2\n3,9,4\n5,7,6\n",
    "copies.csv": "x,Cover,y,class\n1.5,7,2,1\n3,9,4,2\n5,7,6,1\n",
    "words.csv": "x,cover,y,label\n1.5,oak,2,a\n3,elm,4,b\n5,oak,6,a\n",
    "nameless.csv": "1.5,7,2\n3,9,4\n5,7,6\n",
    "truth.csv": "id,cover\n1,7\n2,9\n3,7\n",
    "list.csv": "cover\n7\n9\n7\n",
    "y.csv": "y\n7\n9\n7\n",
}


@pytest.mark.parametrize(
    ("data", "labels", "label"),
    [
        ("bare.csv", "truth.csv", "cover"),
        ("bare.csv", "truth.csv", "2"),
        ("bare.csv", "y.csv", None),
        ("all.csv", "truth.csv", "cover"),
        ("all.csv", "truth.csv", "2"),
        ("all.csv", "list.csv", None),
        ("all.csv", "truth.npy", "cover"),
        ("words.csv", "truth.csv", "cover"),
        ("copies.csv", None, "cover"),
        ("copies.csv", "truth.csv", "cover"),
        ("nameless.csv", "nameless.csv", "2"),
        ("all.npy", None, "2"),
        ("all.npy", "all.npy", "2"),
    ],
)
def test_the_truth_is_never_a_feature(project, data, labels, label):
    for name, text in FILES.items():
        project.write(name, text)
    np.save(project.folder / "truth.npy", TRUTH)
    np.save(project.folder / "all.npy", np.insert(FEATURES, 1, TRUTH, 1))
    inputs = {"data": data} | ({"labels": labels} if labels else {})
    found = selected(project, inputs, **({"label": label} if label else {}))
    assert (found["data"].tolist(), found["labels"].tolist()) == (FEATURES, TRUTH)


def test_a_misspelt_label_is_refused(project):
    for name, text in FILES.items():
        project.write(name, text)
    for labels in ("list.csv", "truth.csv"):
        message = project.stage("split", {"data": "all.csv", "labels": labels}, {"label": "cuver"}, status=1)
        assert "`label` names no column" in message
