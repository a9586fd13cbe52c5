import pytest
import torch

from fsm.model.decoders import kept_views
from fsm.model.decoders.kept_views import most_useful_views
from fsm.model.decoders.source_views import in_memory_source_views
from fsm.model.views import Cameras, Views


def on_a_line(places, dynamic=False):
    count = len(places)
    poses = torch.eye(4).repeat(count, 1, 1)
    poses[:, 0, 3] = torch.tensor(places)
    cameras = Cameras(poses, torch.tensor([8.0, 8, 4, 4]).expand(count, 4), torch.linspace(0, 1, count))
    ranges = torch.tensor([0.1, 0.3]).expand(count, 2)
    return in_memory_source_views(Views(torch.zeros(count, 3, 8, 8), cameras), ranges, dynamic=dynamic)


def test_each_group_of_views_keeps_its_middle_one():
    assert most_useful_views(on_a_line([-1.1, -1, -0.9, -0.1, 0, 0.1, 0.9, 1, 1.1]), 3) == [1, 4, 7]


def test_a_long_rest_does_not_crowd_out_the_path(monkeypatch):
    monkeypatch.setattr(kept_views, "_MAX_CANDIDATES", 20)
    places = [0.0] * 200 + torch.linspace(0.05, 1, 20).tolist()
    assert sum(view < 200 for view in most_useful_views(on_a_line(places), 4)) <= 1


def test_a_fixed_camera_keeps_views_from_all_times():
    kept = most_useful_views(on_a_line([0.0] * 30, dynamic=True), 3)
    assert [view // 10 for view in kept] == [0, 1, 2]


@pytest.mark.parametrize(("count", "expected"), [(0, 0), (3, 3), (5, 5), (9, 5)])
def test_identical_views_are_each_kept_at_most_once(count, expected):
    kept = most_useful_views(on_a_line([0.0] * 5), count)
    assert len(set(kept)) == len(kept) == expected
