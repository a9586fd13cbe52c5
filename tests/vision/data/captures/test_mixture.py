"""A mixture file names data sets anywhere on disk, and each is split by itself."""

import json

import pytest

from tests import captures
from tests.captures import write_json
from tests.test_fuzz import fuzz
from vision.core.errors import InputError
from vision.data.captures.discovery import find_captures
from vision.data.captures.mixture import DataSet, is_mixture, read_mixture
from vision.data.captures.record import CaptureSource
from vision.data.splits import split_data_set


def split(root, names, val_fraction=0.1, given_split=None, scene=lambda name: None):
    """Return the names of the captures in each split."""
    root.mkdir(exist_ok=True)
    sources = [CaptureSource(root / name, "fsm", None, scene(name)) for name in names]
    splits = split_data_set(sources, DataSet("set", root, None, None, given_split, val_fraction))
    return [{source.path.relative_to(root).as_posix() for source in part} for part in splits]


def test_sets_may_be_folders_captures_or_indexes_anywhere(truth, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("USERPROFILE", str(tmp_path / "home"))
    files = [captures.manifest(truth, tmp_path / name) for name in ("disk 1/é/a", "disk2/b", "home/c", "listed/d")]
    write_json(tmp_path / "listed/index.json", [f"d/{files[3].name}"])
    paths = ["..\\disk 1", str(files[1]), "~/c", "../listed/index.json"]
    entries = [{"path": path, "weight": 1} for path in paths] + [{"path": "not mounted", "weight": 0}]
    mixture = tmp_path / "settings/mixture.json"
    mixture.parent.mkdir()
    mixture.write_text(json.dumps({"sets": entries}, indent=1, ensure_ascii=False), "utf-8-sig", newline="\r\n")
    assert [source.path.resolve() for source in find_captures(mixture)] == files
    assert [data_set.name for data_set in read_mixture(mixture)] == ["disk 1", "opencv_cameras", "c", "index"]


def test_a_set_may_name_its_format(truth, tmp_path):
    for name in "ab":
        captures.transforms(truth, tmp_path / name)
        captures.colmap_text(truth, tmp_path / name)
    mixture = write_json(tmp_path / "mixture.json", {"sets": [{"path": "a"}, {"path": "b", "format": "colmap"}]})
    assert [source.format for source in find_captures(mixture)] == ["transforms", "colmap"]


def test_a_manifest_with_a_key_named_sets_is_no_mixture(tmp_path):
    assert not is_mixture(write_json(tmp_path / "a.json", {"sets": [], "frames": []}))


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        ([], 'no list of "sets"'),
        (["a"], "set 1 is malformed: it is 'a', not an object"),
        ([{"weight": 1}], "set 1 has no 'path'"),
        ([{"path": "a", "wieght": 1}], 'key "wieght" is none of name, path, weight'),
        ([{"path": "a", "weight": -1}], "must not be negative"),
        ([{"path": "a", "weight": "much"}], "weight is 'much', not a finite number"),
        ([{"path": "a", "weight": 0}], "every set the weight 0"),
        ([{"path": "a", "weight": 1}, {"path": "b"}], "a weight to some sets but not to b"),
        ([{"path": "a", "val_fraction": 10}], "at least 0 and below 1"),
        ([{"path": "a", "split": "dev"}], "not one of train, val, test"),
        ([{"path": "a", "format": "sprung"}], "format is 'sprung'"),
        ([{"path": "a"}], "set a: .*a does not exist"),
        ([{"path": "."}], "holds no capture"),
        ([{"path": "mixture.json"}], "is a mixture too"),
    ],
)
def test_faults_are_refused_by_set_and_cause(sets, message, tmp_path):
    mixture = write_json(tmp_path / "mixture.json", {"sets": sets})
    with pytest.raises(InputError, match=message) as caught:
        find_captures(mixture)
    assert str(caught.value).startswith(str(mixture))


def test_a_damaged_mixture_gives_sets_or_an_input_error(tmp_path):
    entry = {"name": "A", "path": "a", "weight": 1.5, "format": "fsm", "split": "train", "val_fraction": 0.2}
    fuzz(write_json(tmp_path / "mixture.json", {"sets": [entry]}), read_mixture)


def test_a_scene_keeps_its_split_when_the_set_grows_or_moves(tmp_path):
    names = [f"scene{number}" for number in range(2000)]
    _, val, _ = split(tmp_path / "here", names)
    assert 170 < len(val) < 230
    for some in (names[:100], names[::-7]):
        assert split(tmp_path / "test", some) == [set(some) - val, set(some) & val, set()]


def test_clips_of_one_video_share_a_split(tmp_path):
    names = [f"{video}_{clip}" for video in range(100) for clip in range(5)]
    train, val, _ = split(tmp_path, names, scene=lambda name: name.split("_")[0])
    assert val
    assert not {name.split("_")[0] for name in train} & {name.split("_")[0] for name in val}


@pytest.mark.parametrize(
    ("names", "settings", "counts"),
    [
        (["train/a", "train/b", "valid/c", "test/d"], {}, [2, 1, 1]),
        (["train/a", "train/b", "test/d"], {}, [1, 1, 1]),
        (["train/a", "test/d"], {"given_split": "val"}, [0, 2, 0]),
        (["a"], {}, [1, 0, 0]),
        (["a", "b", "c"], {"val_fraction": 0}, [3, 0, 0]),
        (["a", "b", "c"], {"val_fraction": 1e-9}, [2, 1, 0]),
        (["a", "b", "c"], {"val_fraction": 0.999}, [1, 2, 0]),
    ],
)
def test_given_splits_come_first_and_a_small_set_has_both(names, settings, counts, tmp_path):
    assert [len(part) for part in split(tmp_path, names, **settings)] == counts
