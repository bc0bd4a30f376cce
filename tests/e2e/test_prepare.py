"""The stages split and generate."""

import hashlib
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.ndimage import maximum_filter
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale
from sklearn.svm import SVC


def load(path, name):
    with h5py.File(path) as file:
        return file[name][:]


def split_labels(project, inputs, **values):
    row = project.stage("split", inputs, values)
    return load(row["outputs"]["train"], "labels"), load(row["outputs"]["test"], "labels"), row["metrics"]


def save_image(project, labels):
    with h5py.File(project.folder / "image.h5", "w") as file:
        file["data"], file["labels"] = np.zeros((*labels.shape, 1), np.uint8), labels
    return {"data": "image.h5"}


def assert_apart(truth, train, test, gap, metrics):
    assert np.array_equal(train[train > 0], truth[train > 0])
    assert np.array_equal(test[test > 0], truth[test > 0])
    assert not test[maximum_filter(train > 0, 2 * gap + 1)].any()
    assert set(train[train > 0]) == set(truth[truth > 0])
    untested = sorted(set(truth[truth > 0]) - set(test[test > 0]))
    assert metrics == {
        "train_rows": np.count_nonzero(train),
        "test_rows": np.count_nonzero(test),
        "dropped": np.count_nonzero(truth) - np.count_nonzero(train + test),
        "left_out": ", ".join(map(str, untested)) or "none",
    }


@pytest.fixture
def pines(data):
    folder = data / "hyperspectral"
    return {"data": folder / "Indian_pines_corrected.npy", "labels": folder / "Indian_pines_gt.npy"}


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_blocks_of_indian_pines(project, pines, seed):
    train, test, metrics = split_labels(project, pines, fraction=0.2, seed=seed)
    assert_apart(np.load(pines["labels"]), train, test, 4, metrics)
    assert metrics["train_rows"] / 10249 == pytest.approx(0.2, abs=0.03)
    assert metrics["test_rows"] > 5000
    assert metrics["left_out"] == "none"


def test_random_pixels_of_indian_pines(project, pines):
    train, test, _ = split_labels(project, pines, fraction=0.1, by="random")
    truth = np.load(pines["labels"])
    assert np.array_equal(train + test, truth)
    assert np.abs(np.bincount(train.ravel()) - 0.1 * np.bincount(truth.ravel()))[1:].max() <= 1


@pytest.mark.parametrize("seed", range(12))
def test_blocks_keep_their_distance(project, seed):
    random = np.random.default_rng(seed)
    truth = np.zeros(random.integers(30, 90, 2), np.int16)
    for label in range(1, 15):
        (top, left), (height, width) = random.integers(0, truth.shape), random.integers(1, 25, 2)
        truth[top : top + height, left : left + width] = label
    gap = seed % 6
    train, test, metrics = split_labels(project, save_image(project, truth), fraction=0.4, gap=gap, seed=seed)
    assert_apart(truth, train, test, gap, metrics)


def test_a_class_within_the_gap_is_reported(project):
    truth = np.ones((40, 40), np.uint8)
    truth[:2, :3] = 7
    assert split_labels(project, save_image(project, truth))[2]["left_out"] == "7"
    assert "lower `gap`" in project.stage("split", {"data": "image.h5"}, {"gap": 40}, status=1)


def test_a_table_is_split_class_by_class(project):
    labels = np.repeat([0, 5, -1, 9], [1000, 100, 2, 1])
    with h5py.File(project.folder / "table.h5", "w") as file:
        file["data"], file["labels"] = np.arange(len(labels)), labels
    outputs = project.stage("split", {"data": "table.h5"}, {"fraction": 0.1})["outputs"]
    rows = load(outputs["train"], "source_rows")
    assert np.unique(load(outputs["train"], "labels"), return_counts=True)[1].tolist() == [1, 100, 10, 1]
    assert sorted([*rows, *load(outputs["test"], "source_rows")]) == list(range(len(labels)))
    assert 400 < rows[rows < 1000].mean() < 600

    again = project.stage("split", {"data": outputs["test"]})["outputs"]["test"]
    assert np.array_equal(load(again, "source_rows"), load(again, "data")[:, 0])
    other = project.stage("split", {"data": "table.h5"}, {"fraction": 0.1, "seed": 1})["outputs"]["train"]
    assert not np.array_equal(load(other, "source_rows"), rows)
    assert "only an image" in project.stage("split", {"data": "table.h5"}, {"by": "blocks"}, status=1)


@pytest.mark.parametrize("size", [300, 5000, 100_000])
def test_one_eps_suits_a_cloud_of_any_size(project, size):
    path = project.stage("generate", values={"kind": "points", "size": size, "seed": 1})["outputs"]["data"]
    points, truth = load(path, "data"), load(path, "labels")
    assert points.shape == (size, 3)
    assert adjusted_rand_score(truth, DBSCAN(eps=1, min_samples=5).fit_predict(points)) > 0.9


def test_a_scene_is_learnt_well_but_not_perfectly(project):
    values = {"kind": "scene", "size": 6000, "bands": 10, "classes": 5, "seed": 1}
    path = project.stage("generate", values=values)["outputs"]["data"]
    image, truth = load(path, "data"), load(path, "labels")
    assert (truth.size, image.shape[2], set(truth.ravel())) == (6000, 10, {0, 1, 2, 3, 4, 5})
    pixels, labels = scale(image[truth > 0]), truth[truth > 0]
    assert 0.8 < SVC().fit(pixels[::3], labels[::3]).score(pixels[1::3], labels[1::3]) < 0.99


@pytest.mark.parametrize(("kind", "digest"), [("points", "9e6fb3a61cbfa1da"), ("scene", "b1e523c2229be16e")])
def test_generated_data_is_the_same_everywhere(project, kind, digest):
    """A change of these digests needs a new version of the stage."""
    first = Path(project.stage("generate", values={"kind": kind, "size": 50_000})["outputs"]["data"])
    content = first.read_bytes()
    arrays = load(first, "data").tobytes() + load(first, "labels").tobytes()
    assert hashlib.sha256(arrays).hexdigest()[:16] == digest
    project.run(None, "--force", "only")
    assert Path(project.results("only")[0]["outputs"]["data"]).read_bytes() == content
