"""Splits by subject, and as rPPG-Toolbox makes them."""

import pytest

from tests import pulse_trees as trees
from vision import InputError
from vision.data.pulses.discovery import find_videos
from vision.data.pulses.splits import choose_videos


def find_empty(root, names):
    for name in names:
        trees.place(root / name).touch()
    return find_videos(root)


def subjects(videos):
    return [video.subject for video in videos]


def test_a_split_keeps_each_subject_on_one_side(tmp_path):
    for subject in range(1, 11):
        for task in "ab":
            trees.place(tmp_path / f"s{subject}" / task / "clip.mp4").touch()
    (tmp_path / "s1" / "._clip.mp4").touch()
    (tmp_path / "s1" / "loop").symlink_to(tmp_path)
    videos = find_videos(tmp_path)
    assert [video.subject for video in choose_videos(videos, (0.7, 1))] == ["s8", "s8", "s9", "s9", "s10", "s10"]
    assert choose_videos(videos, (0, 0.7)) + choose_videos(videos, (0.7, 1)) == videos
    assert videos[0].labels().trace is None
    with pytest.raises(InputError, match="two rising fractions"):
        choose_videos(videos, (0, 80))


def test_the_toolbox_splits_ubfc_phys_by_file_and_that_is_warned_of(tmp_path, caplog):
    videos = find_empty(tmp_path, [f"s{n}/vid_s{n}_T{task}.avi" for n in (1, 2, 10) for task in (1, 2, 3)])
    assert subjects(choose_videos(videos, (0, 0.7), "toolbox")) == ["s1"] * 3 + ["s10"] * 3
    assert not caplog.text
    assert [video.path.stem for video in choose_videos(videos, (0.8, 1), "toolbox")] == ["vid_s2_T2", "vid_s2_T3"]
    assert "both in and outside 0.8 to 1: s2." in caplog.text


@pytest.mark.parametrize("name", ["subject{0}/p{0}_{1}.mat", "p{0:02d}_{1}/p{0:02d}_{1}_rgb/0.bmp", "{0}/{1}.mp4"])
def test_the_toolbox_keeps_the_subjects_of_other_layouts_whole(tmp_path, name, caplog):
    videos = find_empty(tmp_path, [name.format(n, task) for n in (1, 2, 10) for task in (1, 2, 3)])
    assert choose_videos(videos, (0.8, 1), "toolbox") == videos[6:]
    assert not caplog.text


def test_the_toolbox_rounds_down_what_floats_make_of_a_whole_number(tmp_path):
    videos = find_empty(tmp_path, [f"P{n:06d}.mat" for n in range(90)])
    assert choose_videos(videos, (0, 0.7)) == videos[:63]
    assert choose_videos(videos, (0, 0.7), "toolbox") == videos[:62]
    assert choose_videos(videos, (0.7, 1), "toolbox") == videos[62:]
    with pytest.raises(InputError, match="two rising fractions"):
        choose_videos(videos, (0.7, 0.2), "toolbox")


def test_the_toolbox_splits_each_data_set_and_edition_alone(tmp_path):
    second = [f"b/subject{n}/{file}" for n in (1, 3, 10, 11) for file in ("vid.avi", "ground_truth.txt")]
    first = [f"a/{n}-gt/{file}" for n in (5, 6) for file in ("vid.avi", "gtdump.xmp")]
    videos = find_empty(tmp_path, [*first, *second, "c/P1.mat", "c/P2.mat"])
    assert subjects(choose_videos(videos, (0, 0.5), "toolbox")) == ["5-gt", "subject1", "subject10", "P1"]
