"""Training samples follow the weights of a mixture."""

from collections import Counter

import pytest

from fsm.training import scene_data
from fsm.training.capture_samples import FrameLoader
from tests import captures
from tests.captures import write_json
from tests.fsm.training.test_data import NETWORK, VIEWS
from vision.core.errors import InputError
from vision.training.sampling import TrainingDraws

SCENES = {"big": ["a", "b", "c", "d", "val/e", "val/f", "val/g", "test/h"], "small": ["i"], "medium": ["j", "k", "l"]}


@pytest.fixture(scope="module")
def root(truth, tmp_path_factory):
    root = tmp_path_factory.mktemp("sets")
    for name, scenes in SCENES.items():
        for scene in scenes:
            captures.manifest(truth, root / name / scene)
    write_json(root / "medium/index.json", [f"{scene}/opencv_cameras.json" for scene in SCENES["medium"]])
    return root


@pytest.fixture(autouse=True)
def _samples_are_scene_names(monkeypatch):
    monkeypatch.setattr(FrameLoader, "sample", lambda _, frames, rng, dynamic: frames[0].stored.path.parents[1].name)


def mix(folder, sets, **settings):
    return scene_data(NETWORK, path=write_json(folder / "mixture.json", {"sets": sets}), views=VIEWS, **settings)


def drawn_scenes(data, count=3000, seed=0):
    draws = TrainingDraws(data.train, seed)
    return [draws[index] for index in range(count)]


def shares(scenes):
    """Return the fraction of `scenes` that is in each set."""
    counts = Counter(scenes)
    return [sum(counts[name] for name in names) / len(scenes) for names in SCENES.values()]


def validation_scenes(data):
    return sorted(source.path.parent.name for source in data.validation.sources)


def test_samples_follow_the_weights_whatever_the_sizes_of_the_sets(root, caplog):
    sets = [
        {"path": "big", "weight": 1},
        {"path": "small", "weight": 6.5},
        {"path": "medium/index.json", "weight": 2.5},
    ]
    data = mix(root, sets, repeats={"big": 100})
    scenes = drawn_scenes(data)
    assert shares(scenes) == pytest.approx([0.1, 0.65, 0.25], abs=0.025)
    assert [scenes.count(scene) for scene in "abcd"] == pytest.approx([75] * 4, abs=30)
    assert set(scenes) == set("abcdijkl") - set(validation_scenes(data))
    assert "data.repeats is not used" in caplog.text
    assert scenes[:50] == drawn_scenes(mix(root, sets), 50) != drawn_scenes(data, 50, seed=1)


def test_without_weights_each_scene_counts_as_often_as_it_is_repeated(root, caplog):
    sets = [{"path": "big"}, {"name": "Ego_Exo", "path": "small"}, {"path": "medium"}, {"path": "not mounted"}]
    data = mix(root, sets, repeats={"ego-exo": 10, "Medium": 3, "not mounted": 0, "Waymo": 1})
    assert shares(drawn_scenes(data)) == pytest.approx([4 / 20, 10 / 20, 6 / 20], abs=0.025)
    assert "no sets named Waymo" in caplog.text


def test_unreadable_captures_do_not_shift_the_shares(root, truth, tmp_path):
    for scene in "jxyz":
        manifest = captures.manifest(truth, tmp_path / "damaged" / scene)
        if scene != "j":
            manifest.write_text("{")
    sets = [{"path": str(root / "big"), "weight": 1}, {"path": "damaged", "weight": 1, "val_fraction": 0}]
    assert shares(drawn_scenes(mix(tmp_path, sets), 1000)) == pytest.approx([0.5, 0, 0.5], abs=0.05)


def test_each_set_is_validated_on_in_equal_parts_whatever_the_weights(root):
    data = mix(root, [{"path": "big", "weight": 99}, {"path": "medium", "weight": 1}], validation_samples=2)
    from_big, from_medium = validation_scenes(data)
    assert (from_big in "efg", from_medium in "jkl") == (True, True)
    alone = mix(root, [{"path": "medium"}, {"path": "small", "split": "val"}])
    assert validation_scenes(alone) == ["i", from_medium]


@pytest.mark.parametrize(
    ("sets", "repeats", "message"),
    [
        ([{"path": "big"}, {"path": "small/../big/a"}], {}, "is in two sets"),
        ([{"path": "small"}], {}, "1 captures to train on and 0 to validate on"),
        ([{"path": "big", "split": "val"}], {}, "0 captures to train on"),
        ([{"path": "big"}], {"big": 0}, "leaves out every set"),
    ],
)
def test_a_mixture_that_cannot_be_trained_on_is_refused(root, sets, repeats, message):
    with pytest.raises(InputError, match=message):
        mix(root, sets, repeats=repeats)
