import numpy as np
import pytest
import torch

from fsm.evaluation.metrics import psnr
from fsm.generated.scenes import sample_scene
from fsm.model.decoders.guided import table_writing
from fsm.model.decoders.guided.table_writing import write_views
from fsm.model.decoders.source_views import in_memory_source_views
from fsm.model.ray_table.hashing import Code
from fsm.model.ray_table.linear_weights import blank_weights, read, write
from fsm.model.ray_table.table import recall
from fsm.model.views import Cameras, Views

SIZE_HW = (48, 48)
SLOTS = 100_000


def film(progress, times):
    """Return views of the sample scene, and their true inverse depths."""
    world, path, _ = sample_scene(np.random.default_rng(0))
    poses = path.poses(np.asarray(progress, float))
    intrinsics_px = path.intrinsics_px(SIZE_HW, len(poses))
    times = torch.as_tensor(times).double().expand(len(poses))
    frames = world.render(poses, intrinsics_px, times, SIZE_HW)
    return Views(frames.images, Cameras(poses.float(), intrinsics_px.float(), times.float())), frames.inverse_depths


def sources(views, dynamic=False):
    return in_memory_source_views(views, torch.tensor([[0.07, 0.45]] * len(views.images)), dynamic=dynamic)


def gains(table, targets):
    """Return each target's PSNR above that of its own mean colour."""
    images = recall(table, targets.cameras, SIZE_HW).colours[:, -1]
    flat = targets.images.mean(dim=(2, 3), keepdim=True).expand_as(images)
    return psnr(images, targets.images) - psnr(flat, targets.images)


@pytest.fixture(scope="module")
def orbit():
    """Forty views along 160 degrees, and three held-out ones from its start, middle and end."""
    return film(np.linspace(0, 4, 40), 0.5)[0], *film([0.15, 2.0, 3.85], 0.5)


def test_a_slot_keeps_the_mean_of_all_its_chunks_and_others_are_left_alone():
    state = blank_weights(2, 1, torch.device("cpu"))
    first, second = (Code(torch.full((50, 1), slot), torch.ones(50, 1)) for slot in range(2))
    state = write(state, second, torch.full((50, 1), 7.0))
    untouched = state.weights[1].clone()
    for value in [1.0, 3.0] * 50:
        state = write(state, first, torch.full((50, 1), value))
    assert read(state, first)[0].item() == pytest.approx(2, abs=0.02)
    assert state.importance[0].item() == pytest.approx(5000, abs=1)
    assert state.weights[1] == untouched


def test_the_table_holds_the_colour_and_depth_of_views_that_it_was_not_given(orbit):
    inputs, targets, inverse_depths = orbit
    table = write_views(sources(inputs), SLOTS)
    assert gains(table, targets).min() > 3
    errors = (recall(table, targets.cameras, SIZE_HW).inverse_depths / inverse_depths).log().abs()
    assert errors.median() < 0.5 * (table.scales.distance * inverse_depths).log().abs().median()


def test_extensions_do_not_erase_the_first_views(orbit):
    inputs, targets, _ = orbit
    extended = start = write_views(sources(inputs.at(slice(8))), SLOTS)
    for first_new in range(8, 40, 8):
        extended = write_views(sources(inputs.at(slice(first_new + 8))), SLOTS, extended, first_new)
    before, after = gains(start, targets), gains(extended, targets)
    assert after[0] > before[0] - 2  # Without the stiffness it is 5 dB.
    assert after[2] > before[2] + 3


def test_a_video_that_takes_several_passes_is_held_as_well(orbit, monkeypatch):
    inputs, targets, _ = orbit
    at_once = gains(write_views(sources(inputs), SLOTS), targets)
    monkeypatch.setattr(table_writing, "_VIEWS_AT_ONCE", 15)
    assert (gains(write_views(sources(inputs), SLOTS), targets) > at_once - 1).all()


def test_presence_tells_written_rays_from_others(orbit):
    inputs, targets, _ = orbit
    table = write_views(sources(inputs.at(slice(8))), SLOTS)
    seen, _, unseen = recall(table, targets.cameras, SIZE_HW).presence[:, -2].mean(dim=(1, 2))
    assert seen > 0.7
    assert abs(unseen) < 0.1


def test_a_moving_scene_is_addressed_by_time():
    inputs, _ = film(np.zeros(33), np.linspace(0, 1, 33))
    targets, _ = film([0, 0], [0.1, 0.9])
    timed, timeless = (gains(write_views(sources(inputs, dynamic), SLOTS), targets) for dynamic in (True, False))
    assert (timed > timeless + 0.5).all()


@pytest.mark.parametrize("views", [1, 2])
def test_very_few_views_and_a_range_that_reaches_infinity_are_held(orbit, views):
    inputs = orbit[0].at(slice(views))
    table = write_views(in_memory_source_views(inputs, torch.tensor([[0, 0.4]] * views), dynamic=True), SLOTS)
    assert gains(table, inputs).min() > 3
