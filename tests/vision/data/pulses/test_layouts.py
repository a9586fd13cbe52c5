"""Every layout of pulse videos gives the same frames and labels."""

import pickle

import h5py
import numpy as np
import pytest

from tests import pulse_trees as trees
from tests.pulse_trees import TIMES_S, bvp
from vision import InputError
from vision.data.pulses.discovery import find_videos

REQUIRED_FILES = [
    (trees.cohface, "*/*/data.hdf5"),
    (trees.lgi_ppgi, "*/*/*/cms50*.xml"),
    (trees.vipl_hr, "*/*/*/*/wave.csv"),
    (trees.vipl_hr, "*/*/*/*/time.txt"),
    (trees.vipl_hr_phone, "*/*/*/*/wave.csv"),
    (trees.mcd_rppg, "ppg_sync/*"),
    (trees.mcd_rppg, "meta/*"),
]


@pytest.mark.parametrize("write", trees.LAYOUTS, ids=lambda write: write.__name__)
def test_every_layout_gives_upright_rgb_frames_with_the_bvp_in_step(tmp_path, write):
    for subject in (10, 2):
        write(tmp_path / "set", subject)
    videos = pickle.loads(pickle.dumps(find_videos(tmp_path / "set")))
    assert [video.layout for video in videos] == [trees.LAYOUTS[write]] * 2
    assert [int("".join(filter(str.isdigit, video.subject))) for video in videos] == [2, 10]
    source = videos[0].open()
    frames = list(source)
    labels = videos[0].labels()
    levels = frames[7].pixels / (np.iinfo(frames[7].pixels.dtype).max / 255)
    assert levels == pytest.approx(trees.frames()[7], abs=0.01)
    assert (frames[-1].time_s, source.warnings) == (pytest.approx(TIMES_S[-1], abs=0.012), [])
    pulse = labels.trace.at(TIMES_S[1:-1], np.array([frame.time_s for frame in frames]))
    assert pulse == pytest.approx(bvp(TIMES_S[1:-1]), abs=0.03)
    assert labels.skin_tone == (5 if write is trees.mmpd else None)


def test_frames_that_ibvp_marks_as_bad_keep_their_place_without_a_label(tmp_path):
    trees.ibvp(tmp_path, 1, quality=np.where(np.arange(trees.FRAMES) // 10 == 2, 0.3, 0.9))
    pulse = find_videos(tmp_path)[0].labels().trace.at(TIMES_S, TIMES_S)
    assert np.flatnonzero(np.isnan(pulse)).tolist() == list(range(20, 31))
    assert pulse[35] == pytest.approx(bvp(TIMES_S[35]), abs=0.03)


@pytest.mark.parametrize(
    ("write", "pattern"),
    [
        (trees.ubfc_rppg, "*/*.txt"),
        (trees.pure, "*/*.json"),
        (trees.mmpd, "*/*.mat"),
        (trees.scamps, "*.mat"),
        (trees.ibvp, "*/*.csv"),
        (trees.physrecorder, "*/*/BVP.csv"),
        (trees.lgi_ppgi, "*/*/*/*timer*.xml"),
        *REQUIRED_FILES,
    ],
)
@pytest.mark.parametrize("content", [b"", b"{}", b"junk\x00\xff" * 40])
def test_damaged_labels_are_named(tmp_path, write, pattern, content):
    write(tmp_path, 1)
    file = next(tmp_path.glob(pattern))
    file.write_bytes(content)
    with pytest.raises(InputError, match=file.name):
        find_videos(tmp_path)[0].labels()


def with_decimal_commas(lines):
    return [line.replace(".", ",") for line in lines]


def with_a_blank_line(lines):
    return [*lines[:9], " ", *lines[9:]]


@pytest.mark.parametrize(
    ("write", "pattern", "change"),
    [
        (trees.ubfc_rppg, "*.txt", with_decimal_commas),
        (trees.mcd_rppg, "ppg_sync/*", with_decimal_commas),
        (trees.mcd_rppg, "meta/*", with_decimal_commas),
        (trees.ubfc_phys, "*.csv", with_a_blank_line),
        (trees.vipl_hr, "wave.csv", with_a_blank_line),
        (trees.vipl_hr, "time.txt", lambda lines: [f"{line} ms" for line in lines]),
        (trees.ubfc_phys, "*.csv", lambda lines: ["NaN", *lines[1:]]),
        (trees.ubfc_phys, "*.csv", lambda lines: ["#DIV/0!", *lines[1:]]),
        (trees.ibvp, "*.csv", lambda lines: [",".join(line.split(",")[::-1]) for line in lines]),
        (trees.physrecorder, "BVP.csv", lambda lines: [lines[0], *(line.replace(",", " s,") for line in lines[1:])]),
        (trees.ubfc_rppg_first, "*.xmp", lambda lines: [line.replace(",", " ms,", 1) for line in lines]),
    ],
)
def test_labels_that_were_saved_again_read_alike(tmp_path, write, pattern, change):
    write(tmp_path, 1)
    (video,) = find_videos(tmp_path)
    clean = video.labels().trace.at(TIMES_S[2:], TIMES_S)
    file = next(tmp_path.rglob(pattern))
    file.write_text("\n".join(change(file.read_text().splitlines())))
    assert video.labels().trace.at(TIMES_S[2:], TIMES_S) == pytest.approx(clean, abs=1e-3)


def test_a_video_that_is_cut_short_does_not_squeeze_its_trace(tmp_path):
    trees.ubfc_phys(tmp_path, 1)
    pulse = find_videos(tmp_path)[0].labels().trace.at(TIMES_S[1:20], TIMES_S[:22])
    assert pulse == pytest.approx(bvp(TIMES_S[1:20]), abs=0.03)


def test_other_files_beside_a_video_are_not_taken_for_its_trace_or_frames(tmp_path):
    trees.physrecorder(tmp_path, 1)
    for name in ("p1/v01/shot1.png", "p1/v01/shot2.png", "q/day1/v.avi", "q/day1/ground_truth.txt", "r/v.mp4"):
        trees.place(tmp_path / name).touch()
    (tmp_path / "r/v.txt").write_text("Filmed at 3 pm")
    (tmp_path / "r/v.csv").write_text("time_s,camera_wave\n0,1\n")
    trees.table(tmp_path / "r/sensor.csv", "ppg", bvp(TIMES_S))
    videos = find_videos(tmp_path)
    assert [(video.subject, video.path.name) for video in videos] == [
        ("p1", "video.avi"),
        ("q", "v.avi"),
        ("r", "v.mp4"),
    ]
    assert videos[2].labels().trace.path.name == "sensor.csv"


@pytest.mark.parametrize(("write", "pattern"), REQUIRED_FILES)
def test_missing_labels_are_named(tmp_path, write, pattern):
    write(tmp_path, 1)
    file = next(tmp_path.glob(pattern))
    file.unlink()
    if write is trees.cohface:
        trees.cohface(tmp_path, 1, session=1)
    with pytest.raises(InputError, match=rf"{file.name}(: No such file| does not exist)"):
        find_videos(tmp_path)[0].labels()


@pytest.mark.parametrize(
    ("write", "subject"),
    [(trees.cohface, "7"), (trees.lgi_ppgi, "anna7"), (trees.vipl_hr, "p7"), (trees.mcd_rppg, "7")],
)
def test_the_subject_does_not_depend_on_where_the_search_starts(tmp_path, write, subject):
    write(tmp_path / "downloads" / "set", 7)
    file = next(tmp_path.rglob("*.avi"))
    assert [video.subject for start in (tmp_path, file.parent, file) for video in find_videos(start)] == [subject] * 3


def test_cohface_is_told_from_its_copies_and_from_own_videos(tmp_path):
    trees.cohface(tmp_path, 1)
    for name in ("1/0/data.mkv", "2/0/data.avi"):
        trees.place(tmp_path / name).touch()
    assert [(video.subject, video.layout) for video in find_videos(tmp_path)] == [("1", "COHFACE"), ("2", "videos")]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [({"time": TIMES_S}, "no array named pulse"), ({"pulse": bvp(TIMES_S), "time": TIMES_S[:9]}, "one time for each")],
)
def test_cohface_labels_that_lack_values_are_refused(tmp_path, arrays, cause):
    trees.cohface(tmp_path, 1)
    with h5py.File(tmp_path / "1/0/data.hdf5", "w") as file:
        file.update(arrays)
    with pytest.raises(InputError, match=rf"data\.hdf5.*{cause}"):
        find_videos(tmp_path)[0].labels()


def test_malformed_values_of_lgi_ppgi_shift_no_others_even_without_its_timer(tmp_path):
    trees.lgi_ppgi(tmp_path, 1)
    next(tmp_path.rglob("*timer*")).unlink()
    wave = list(bvp(np.arange(2 * trees.FRAMES - 1) / 60))
    wave[10:13] = ["\n", "", "4?"]
    trees.xml_records(next(tmp_path.rglob("cms50*")), wave, wave, wave)
    pulse = find_videos(tmp_path)[0].labels().trace.at(TIMES_S[1:-1], TIMES_S)
    assert pulse == pytest.approx(bvp(TIMES_S[1:-1]), abs=0.05)


def test_the_wave_of_vipl_hr_keeps_its_pace_when_the_camera_slows_down(tmp_path):
    frame_times_s = np.interp(range(trees.FRAMES), [0, 30, 44], [0, 0.6, TIMES_S[-1]])
    trees.vipl_hr(tmp_path, 1, frame_times_s=frame_times_s)
    (video,) = find_videos(tmp_path)
    assert [frame.time_s for frame in video.open()] == pytest.approx(frame_times_s, abs=0.001)
    assert video.labels().trace.at(TIMES_S[1:-1], frame_times_s) == pytest.approx(bvp(TIMES_S[1:-1]), abs=0.03)


def test_near_infrared_videos_are_left_out_with_a_warning(tmp_path, caplog):
    trees.vipl_hr(tmp_path, 1, source=4)
    with pytest.raises(InputError, match="only near-infrared"):
        find_videos(tmp_path)
    trees.vipl_hr(tmp_path, 1, source=3)
    assert [video.path.parent.name for video in find_videos(tmp_path)] == ["source3"]
    assert "near-infrared videos (1 in source4)" in caplog.text


def test_a_few_frames_without_times_are_left_out_and_many_are_an_error(tmp_path):
    trees.vipl_hr(tmp_path, 1, frame_times_s=TIMES_S[:-2])
    trees.vipl_hr(tmp_path, 2, frame_times_s=TIMES_S[:20])
    with pytest.raises(InputError, match=r"wave\.csv lasts 1\.5 s, and .*time\.txt 0\.6 s"):
        find_videos(tmp_path)[1].labels()
    nearly_whole, cut_short = (video.open() for video in find_videos(tmp_path))
    assert len(list(nearly_whole)) == trees.FRAMES - 2
    assert "time.txt has no times" in nearly_whole.warnings[0]
    with pytest.raises(InputError, match=r"time\.txt has fewer rows"):
        list(cut_short)


def test_a_link_to_a_recordings_frames_does_not_hide_the_recording(tmp_path):
    for subject in (1, 2):
        trees.ibvp(tmp_path, subject)
    (tmp_path / "latest").symlink_to(tmp_path / "p02_a/p02_a_rgb")
    assert [video.path.name for video in find_videos(tmp_path)] == ["p01_a_rgb", "p02_a_rgb"]
