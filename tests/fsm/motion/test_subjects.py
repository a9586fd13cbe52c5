"""Following, placing and drawing subjects whose true masks are known."""

import numpy as np
import pytest
import torch

from fsm.generated.filming import film
from fsm.motion.compositing import beyond_frame, cross_fade, over, touches_frame
from fsm.motion.filters import continued
from fsm.motion.mesh import draw_cutout
from fsm.motion.patches import cut_patches, link_patches, paint_depths, unlinked
from fsm.motion.subject_depth import solve_depths
from fsm.motion.subjects import Cutout, match_subjects, subject_motion
from fsm.motion.warps import warp_from
from tests.fsm.motion.conftest import true_cutout, walker


def overlap(first, second):
    return float(torch.minimum(first, second).sum() / torch.maximum(first, second).sum())


def with_continued_depth(cutout):
    return cutout._replace(inverse_depth=continued(cutout.inverse_depth, cutout.alpha == 1))


def test_the_mesh_of_a_plane_is_its_homography():
    scene = walker()
    source, target = (true_cutout(scene, pose, 0).camera for pose in scene.path.poses(np.array([0.0, 1])))
    normal = source.world_from_camera[:3, 2]
    picture = torch.rand(1, 3, 12, 16)
    picture = torch.nn.functional.interpolate(picture, source.size_hw, mode="bicubic")[0]
    drawn = draw_cutout(Cutout(source, picture, torch.ones(source.size_hw), torch.full((24, 32), 1 / 3)), target)
    inverse_depth = (target.rays() @ normal) / (3 + (source.centre - target.centre) @ normal)
    expected, inside = warp_from(picture, source, target, inverse_depth, "bicubic")
    assert 0.5 < inside.mean() < 0.99
    assert overlap(drawn.alpha, inside) > 0.99
    torch.testing.assert_close(drawn.inverse_depth[inside == 1], inverse_depth[inside == 1], atol=1e-4, rtol=0)
    torch.testing.assert_close(drawn.colour[:, inside == 1], expected[:, inside == 1], atol=0.01, rtol=0)


def test_a_subject_that_moves_more_than_its_width_is_carried_along():
    scene = walker(cycles=0.05)
    poses = scene.path.poses(np.array([0.3, 0.5, 0.7]))
    earlier, middle, later = (
        with_continued_depth(true_cutout(scene, *shot)) for shot in zip(poses, [0.3, 0.5, 0.7], strict=True)
    )
    motion = subject_motion(earlier, later, match_subjects(earlier, later)[0])
    assert motion[:, earlier.alpha == 1].median(dim=1).values.tolist() == pytest.approx([0.64, 0, 0.2], abs=0.06)
    assert overlap(draw_cutout(earlier, middle.camera, motion / 2).alpha, middle.alpha) > 0.75
    assert overlap(draw_cutout(earlier, middle.camera).alpha, middle.alpha) < 0.3


@pytest.mark.parametrize(("filming", "height"), [("fixed", 0.99), ("jumping", 0.6)], ids=["by contact", "by motion"])
def test_a_subjects_depth_is_found(filming, height):
    scene = walker(ground=np.array([0, height, 0]))
    poses, times = film(np.random.default_rng(4), scene.path, filming, 8)
    truths = [true_cutout(scene, *shot) for shot in zip(poses, times.tolist(), strict=True)]
    behind = [true_cutout(scene, pose, 0, world=scene.world.without_motion()).inverse_depth for pose in poses]
    cutouts = [truth._replace(inverse_depth=depth) for truth, depth in zip(truths, behind, strict=True)]
    patches = [cut_patches(cutout, cutout.inverse_depth) for cutout in cutouts]
    before, after = ([unlinked(view) for view in patches] for _ in range(2))
    for view in range(7):
        forward, backward = match_subjects(*cutouts[view : view + 2])
        first, second = ((patches[index], cutouts[index].camera) for index in (view, view + 1))
        after[view], before[view + 1] = link_patches(*first, *second, forward), link_patches(*second, *first, backward)
    depths = solve_depths(patches, before, after, np.arange(8.0))

    def error(inverse_depth):
        return float((inverse_depth / truths[4].inverse_depth - 1)[truths[4].alpha == 1].abs().median())

    assert error(paint_depths(patches[4], depths[4])) < 0.06
    assert error(behind[4]) > 0.3


def test_what_is_clearly_nearer_hides_a_subject():
    still = torch.tensor([0.0, 0, 0, 1, 0])[:, None, None].repeat(1, 1, 2)
    picture = over(Cutout(None, torch.ones(3, 1, 2), torch.ones(1, 2), torch.tensor([[0.95, 0.5]])), still)
    assert picture[:, 0].T.tolist() == [pytest.approx([1, 1, 1, 0.95, 1]), [0, 0, 0, 1, 0]]


def test_only_what_continues_a_cut_subject_is_borrowed():
    scene = walker()
    whole = with_continued_depth(true_cutout(scene, scene.path.poses(np.array([0.5]))[0], 0.5))
    upper_camera = whole.camera._replace(size_hw=(48, 128))
    upper = Cutout(upper_camera, whole.colour[:, :48], whole.alpha[:48], whole.inverse_depth[:48])
    stranger = whole.alpha.clone()
    stranger[60:70, :10] = 1
    borrowed = beyond_frame(whole._replace(alpha=stranger), upper).alpha
    assert (touches_frame(upper), touches_frame(whole)) == (True, False)
    assert overlap(borrowed[48:], whole.alpha[48:]) > 0.8
    assert (borrowed[:44].max(), borrowed[:, :10].max()) == (0, 0)


def test_pictures_that_disagree_give_no_double_image():
    earlier = torch.zeros(5, 8, 8)
    assert cross_fade(earlier, earlier + 0.004, 0.5).mean() == pytest.approx(0.002, rel=0.05)
    assert cross_fade(earlier, earlier + 0.5, 0.5).max() < 0.04
    assert cross_fade(earlier, earlier + 0.5, 0.7).min() > 0.48
