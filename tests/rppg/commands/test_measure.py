"""`rppg measure`: its outputs, its imports and its exit status."""

import csv
import json
import subprocess
import sys

import av
import numpy as np
import pytest

from benchmarks.generated_pulses import frame_times_s, portrait, write_video
from rppg.__main__ import main
from tests.conftest import ROOT
from tests.rppg.conftest import BPM, patch

FULL = ("--region", "full")


def test_a_face_video_gives_every_output(run, face_video, tmp_path):
    video = tmp_path / "<b>&.mkv"
    video.write_bytes(face_video.read_bytes())
    files = {"--csv": "a.csv", "--wave": "w.csv", "--beats": "b.csv", "--report": "r.html", "--overlay": "o.mp4"}
    status, out, _ = run(
        main, "measure", video, "--json", *(f"{flag}={tmp_path / name}" for flag, name in files.items())
    )
    answer = json.loads(out)
    assert status == 0
    assert answer["bpm"] == pytest.approx(BPM, abs=0.5)
    assert (answer["reliable"], answer["reason"]) == (True, None)
    assert (answer["method"], answer["hrv"]) == ("canonicalphys", None)
    assert abs(answer["windows"][0]["yaw_deg"]) < 15

    rows = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    assert [{name: json.loads(text or "null") for name, text in row.items()} for row in rows] == answer["windows"]
    assert np.loadtxt(tmp_path / "w.csv", delimiter=",", skiprows=1)[-1, 0] == pytest.approx(7.93, abs=0.04)
    beats_s = np.loadtxt(tmp_path / "b.csv", skiprows=1)
    assert beats_s.tolist() == answer["beats_s"]
    assert np.median(np.diff(beats_s)) == pytest.approx(60 / BPM, abs=0.02)
    page = (tmp_path / "r.html").read_text()
    assert "&lt;b&gt;&amp;.mkv" in page
    assert "<b>" not in page
    assert page.count("src=") == page.count('src="data:') == 2
    with av.open(str(tmp_path / "o.mp4")) as overlay:
        assert overlay.duration / av.time_base == pytest.approx(8, abs=0.1)


@pytest.mark.parametrize("method", ["pos", "canonicalphys"])
def test_it_imports_neither_torch_nor_scipy_and_says_once_what_it_is_not(face_video, method):
    command = [sys.executable, "-X", "importtime", "-m", "rppg", "measure", face_video, "--method", method]
    result = subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT)
    imported = {line.split("|")[-1].strip().split(".")[0] for line in result.stderr.splitlines()}
    assert "cv2" in imported
    assert not imported & {"torch", "scipy", "matplotlib"}
    assert (result.stdout + result.stderr).count("medical device") == 1


def test_a_photograph_is_unreliable_with_status_0(run, tmp_path):
    times_s = frame_times_s(10)
    video = write_video(tmp_path / "a.mkv", patch(times_s, bpm=0), times_s)
    status, out, _ = run(main, "measure", video, *FULL, "--json", "--report", tmp_path / "r.html")
    assert (status, json.loads(out)["bpm"], json.loads(out)["reliable"]) == (0, None, False)
    assert json.loads(out)["reason"].startswith("No pulse")


def test_a_face_that_never_stays_is_unreliable(run, tmp_path):
    times_s = frame_times_s(9)
    frames = patch(times_s) * (times_s % 4 < 2).astype(np.uint8)[:, None, None, None]
    video = write_video(tmp_path / "a.mkv", frames, times_s)
    status, out, _ = run(main, "measure", video, *FULL, "--report", tmp_path / "r.html")
    assert status == 0
    assert "never in view for 5 s" in out


def test_videos_that_cannot_be_measured_exit_with_the_cause(run, tmp_path, face_video, patch_video):
    short = write_video(tmp_path / "short.mkv", [portrait(96)] * 3, [0, 0.03, 0.07])
    for arguments, cause in (
        ([patch_video], "No face"),
        ([short], "too short"),
        ([face_video, "--face", 2], "no face number 2"),
        ([tmp_path / "none.mp4"], "does not exist"),
        ([patch_video, "--region", "5,5,50,50"], "outside the frames"),
    ):
        status, out, err = run(main, "measure", *arguments, "--json")
        assert (status, out) == (2, "")
        assert cause in err
        assert str(arguments[0]) in err


def test_no_output_replaces_the_input(run, tmp_path):
    video = write_video(tmp_path / "a.mp4", patch(frame_times_s(1)), frame_times_s(1), "libx264", "yuv420p")
    before = video.read_bytes()
    for flag, cause in (("--overlay", "is the input"), ("--csv", "ends in .csv")):
        assert cause in run(main, "measure", video, *FULL, flag, video).err
    assert video.read_bytes() == before


def test_weights_choose_the_network(run, patch_video, random_weights, tmp_path):
    answer = json.loads(run(main, "measure", patch_video, *FULL, "--weights", random_weights, "--json").out)
    assert (answer["method"], len(answer["windows"])) == ("factorizephys", 3)
    (tmp_path / "bad.pth").write_bytes(b"junk")
    assert run(main, "measure", patch_video, *FULL, "--weights", tmp_path / "bad.pth").status == 2
