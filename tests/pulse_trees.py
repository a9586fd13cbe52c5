"""Tiny made-up data sets in the published layouts. All hold the same BVP signal, so that one check serves them all."""

import json
from datetime import datetime, timedelta

import h5py
import numpy as np
from scipy.io import savemat

from benchmarks.generated_pulses import write_video
from vision.io.images import encode_png

FRAMES = 45
TIMES_S = np.arange(FRAMES) / 30
EPOCH_S = 1_685_590_249.95


def bvp(times_s):
    return np.sin(2 * np.pi * 1.3 * times_s + 1)


def frames(count=FRAMES):
    """Red rises with time, and only the top row is green."""
    pixels = np.zeros((count, 6, 8, 3), np.uint8)
    pixels[..., 0] = np.arange(count)[:, None, None]
    pixels[:, 0, :, 1] = 200
    return pixels


def place(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def video(path, fps=30):
    count = round(FRAMES * fps / 30)
    return write_video(place(path), frames(count), np.arange(count) / fps)


def images(folder, names):
    for name, pixels in zip(names, frames(), strict=True):
        place(folder / name).write_bytes(encode_png(pixels))


def table(path, header, *columns):
    np.savetxt(place(path), np.column_stack(columns), "%.6f", ",", header=header, comments="")


def ubfc_rppg(root, subject):
    video(root / f"subject{subject}" / "vid.avi")
    np.savetxt(root / f"subject{subject}" / "ground_truth.txt", [bvp(TIMES_S), 0 * TIMES_S + 78, TIMES_S], "   %.7e")


def ubfc_rppg_first(root, subject):
    video(root / f"{subject}-gt" / "vid.avi")
    times_s = np.arange(0, 1.6, 0.016)
    table(root / f"{subject}-gt" / "gtdump.xmp", "", 1000 * times_s, 0 * times_s + 78, 0 * times_s + 99, bvp(times_s))


def ubfc_phys(root, subject):
    video(root / f"s{subject}" / f"vid_s{subject}_T1.avi", fps=35)
    table(root / f"s{subject}" / f"bvp_s{subject}_T1.csv", "", bvp(np.linspace(0, 51 / 35, 94)))


def pure(root, subject):
    name = f"{subject:02d}-01"
    start_ns = 1_392_643_993_642_815_000
    images(root / name / name, [f"Image{start_ns + round(time_s * 1e9)}.png" for time_s in TIMES_S])
    rows = [
        {"Timestamp": start_ns + round(time_s * 1e9), "Value": {"waveform": bvp(time_s), "pulseRate": 78}}
        for time_s in np.arange(-0.3, 2, 1 / 60)
    ]
    (root / name / f"{name}.json").write_text(json.dumps({"/FullPackage": rows, "/Image": []}))


def mmpd(root, subject):
    values = {"video": frames().astype(np.float32) / 255, "GT_ppg": bvp(TIMES_S)[None], "skin_color": [[5]]}
    savemat(place(root / f"subject{subject}" / f"p{subject}_0.mat"), values | {"light": "LED-low"})


def scamps(root, subject):
    with h5py.File(place(root / f"P{subject:06d}.mat"), "w", userblock_size=512) as file:
        file["Xsub"] = frames().T / 255
        file["d_ppg"] = bvp(TIMES_S)[None]


def ibvp(root, subject, quality=1.0):
    name = f"p{subject:02d}_a"
    images(root / name / f"{name}_rgb", [f"{1_650_000_000_000 + 33 * at}.png" for at in range(FRAMES)])
    place(root / name / f"{name}_t" / "0.raw").touch()
    ones = np.ones(FRAMES)
    header = "BVP,SQPhysMD,SQ1,SQ2,Perfusion_Value"
    table(root / name / f"{name}_bvp.csv", header, bvp(TIMES_S), ones, ones, quality * ones, ones)


def mistimed_video(path):
    """The video's own rate is wrong, and another file has the true times."""
    write_video(place(path), frames(), np.arange(FRAMES) / 10)


def cohface(root, subject, session=0):
    video(root / str(subject) / str(session) / "data.avi")
    times_s = np.arange(0, 1.6, 1 / 256)
    with h5py.File(root / str(subject) / str(session) / "data.hdf5", "w") as file:
        file.update({"pulse": bvp(times_s), "respiration": np.cos(times_s), "time": times_s})


def xml_records(path, *columns):
    """Records and their fields are both numbered, so the third record has the same tag as the third field."""

    def numbered(contents):
        return "".join(f"\n<value{at}>{content}</value{at}>" for at, content in enumerate(contents))

    records = numbered(numbered(fields) for fields in zip(*columns, strict=True))
    place(path).write_text(f'<?xml version="1.0" encoding="utf-8"?>\n<records>{records}\n</records>\n')


def lgi_ppgi(root, subject):
    folder = root / f"id{subject}" / f"anna{subject}" / f"anna{subject}_gym"
    mistimed_video(folder / "cv_camera_sensor_stream_handler.avi")
    xml_records(folder / "cv_camera_sensor_timer_stream_handler.xml", range(FRAMES), np.round(1000 * TIMES_S, 2))
    times_s = np.arange(-20, 2 * FRAMES - 1) / 60
    xml_records(folder / "cms50_stream_handler.xml", range(len(times_s)), [78] * len(times_s), bvp(times_s).round(4))


def vipl_hr(root, subject, source=1, frame_times_s=TIMES_S):
    folder = root / "data" / f"p{subject}" / "v1-2" / f"source{source}"
    mistimed_video(folder / "video.avi")
    table(folder / "wave.csv", "Wave", bvp(np.arange(2 * FRAMES - 1) / 60))
    table(folder / "gt_HR.csv", "HR", [78, 79])
    if source != 2:
        np.savetxt(folder / "time.txt", 1000 * frame_times_s, "%.0f")


def vipl_hr_phone(root, subject):
    vipl_hr(root, subject, source=2)


def mcd_rppg(root, subject):
    name = f"{subject}_USBVideo_before"
    mistimed_video(root / "video" / f"{name}.avi")
    np.savetxt(place(root / "ppg_sync" / f"{name}.txt"), np.c_[bvp(TIMES_S), np.arange(FRAMES) % 3 / 500], "%.4f")
    moments = (datetime(2023, 11, 13, 14, 59, 59) + timedelta(seconds=time_s) for time_s in TIMES_S)
    place(root / "meta" / f"{name}.txt").write_text("".join(f"{at}  {when}\n" for at, when in enumerate(moments, 1)))


def physrecorder(root, subject, as_images=False):
    folder = root / f"p{subject}" / "v01"
    times_s = np.arange(-0.5, 2, 0.02)
    table(folder / "BVP.csv", "timestamp,bvp", EPOCH_S + times_s, bvp(times_s))
    table(folder / "frames_timestamp.csv", "frame,timestamp", np.arange(FRAMES), EPOCH_S + TIMES_S)
    if as_images:
        images(folder / "pictures", [f"{at:08d}.png" for at in range(FRAMES)])
    else:
        mistimed_video(folder / "video.avi")


def physrecorder_images(root, subject):
    physrecorder(root, subject, as_images=True)


def own(root, subject):
    video(root / f"person {subject}" / "rest.mkv")
    times_s = np.arange(0, 4, 0.01)
    table(root / f"person {subject}" / "rest.csv", "time,ppg", times_s, bvp(times_s))


LAYOUTS = {
    ubfc_rppg: "UBFC-rPPG",
    ubfc_rppg_first: "UBFC-rPPG",
    ubfc_phys: "UBFC-Phys",
    pure: "PURE",
    mmpd: "MMPD",
    scamps: "SCAMPS",
    ibvp: "iBVP",
    cohface: "COHFACE",
    lgi_ppgi: "LGI-PPGI",
    vipl_hr: "VIPL-HR",
    vipl_hr_phone: "VIPL-HR",
    mcd_rppg: "MCD-rPPG",
    physrecorder: "PhysRecorder",
    physrecorder_images: "PhysRecorder",
    own: "videos",
}
