"""Reading splat files that other tools wrote, and writing those that they read."""

import gzip
import struct
from dataclasses import replace

import gsply
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

from fsm.gaussians.files import read_splat_file, write_gaussians
from fsm.gaussians.parameters import GaussianParameters
from fsm.gaussians.spherical_harmonics import harmonics_to_rgb, rotate_harmonics
from vision.core.errors import InputError

NAMES = ["x", "y", "z", "nx", "ny", "nz", "f_dc_0", "f_dc_1", "f_dc_2", *(f"f_rest_{n}" for n in range(45)), "opacity"]
NAMES += ["scale_0", "scale_1", "scale_2", "rot_0", "rot_1", "rot_2", "rot_3"]
ROWS = np.random.default_rng(0).normal(size=(40, len(NAMES))).astype(np.float32)


def ply_bytes(encoding="binary_little_endian", kind="float", dtype="<f4", columns=slice(None), end="\n", rows=ROWS):
    """Make a file in the layout of the original 3D Gaussian Splatting code."""
    lines = ["ply", f"format {encoding} 1.0", "comment by someone", f"element vertex {len(rows)}"]
    lines += [f"property {kind} {name}" for name in NAMES[columns]]
    lines += ["element face 0", "property list uchar int v", "end_header", ""]
    if encoding == "ascii":
        body = "".join(" ".join(map(str, row)) + end for row in rows[:, columns]).encode()
    else:
        body = rows[:, columns].astype(dtype).tobytes()
    return end.join(lines).encode() + body


def read(folder, content, name="a.ply"):
    (folder / name).write_bytes(content)
    return read_splat_file(folder / name)


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"encoding": "binary_big_endian", "dtype": ">f4"},
        {"kind": "float64", "dtype": "<f8", "columns": slice(None, None, -1)},
        {"encoding": "ascii", "end": "\r\n"},
    ],
)
def test_every_layout_of_ply_is_read(tmp_path, layout):
    gaussians, comments = read(tmp_path, ply_bytes(**layout))
    rows = torch.from_numpy(ROWS)
    assert comments == ["by someone"]
    assert_close(gaussians.means, rows[:, :3])
    assert_close(gaussians.opacity_logits, rows[:, 54])
    assert_close(gaussians.log_scales, rows[:, 55:58])
    assert_close(gaussians.quaternions, rows[:, 58:])
    assert_close(gaussians.harmonics[:, :, 1], rows[:, [7, *range(24, 39)]])  # Green is f_dc_1, and f_rest_15 to 29.


def test_a_splat_file_is_read(tmp_path):
    content = struct.pack("<6f8B", 1, 2, 3, 0.1, 0.2, 0.4, 255, 127, 0, 51, 128, 128, 255, 128)
    gaussians, _ = read(tmp_path, content, "a.splat")
    activated = gaussians.reference_activate(0, torch.zeros(3))
    assert_close(activated.means, torch.tensor([[1.0, 2, 3]]))
    assert_close(activated.colours, torch.tensor([[1, 0.5, 0]]), rtol=0, atol=1 / 255)
    assert_close(activated.opacities, torch.tensor([0.2]), rtol=0, atol=1 / 255)
    assert_close(gaussians.log_scales.exp(), torch.tensor([[0.1, 0.2, 0.4]]))
    assert_close(gaussians.quaternions / 128, torch.tensor([[0.0, 0, 1, 0]]), rtol=0, atol=0.01)


def test_gaussians_that_are_not_finite_are_skipped(tmp_path):
    rows = ROWS.copy()
    rows[0, 0] = np.nan
    gaussians, _ = read(tmp_path, ply_bytes(rows=rows))
    assert_close(gaussians.means, torch.from_numpy(ROWS[1:, :3]))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a PLY"),
        (ply_bytes()[:300], "header does not end"),
        (ply_bytes()[:-5], "cut short"),
        (ply_bytes().replace(b"vertex 40", b"vertex 99999999"), "cut short"),
        (ply_bytes().replace(b"vertex", b"chunk"), "header that cannot be read"),
        (ply_bytes().replace(b"f_rest_44", b"other"), "44 f_rest"),
        (ply_bytes(columns=slice(6)), "point cloud"),
        (ply_bytes(rows=ROWS[:0]), "no Gaussians"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_says_why(tmp_path, content, cause):
    with pytest.raises(InputError, match=f"a.ply .*{cause}"):
        read(tmp_path, content)


@given(
    encoding=st.sampled_from(["ascii", "binary_little_endian"]),
    start=st.integers(0, 2000),
    length=st.integers(0, 9),
    patch=st.binary(max_size=6),
)
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, encoding, start, length, patch):
    content = ply_bytes(encoding)
    try:
        gaussians, _ = read(tmp_path_factory.mktemp("fuzz"), content[:start] + patch + content[start + length :])
        is_sound = gaussians.means.isfinite().all()
    except InputError as error:
        is_sound = "a.ply" in str(error)
    assert is_sound


def random_gaussians(terms, count=600, unit=1.0):
    generator = torch.Generator().manual_seed(0)
    means, log_scales, quaternions, logits, harmonics = (
        torch.randn(count, *shape, generator=generator) for shape in ((3,), (3,), (4,), (), (terms, 3))
    )
    log_scales = log_scales / 3 - 4 + np.log(unit)
    return GaussianParameters(unit * means, log_scales, quaternions, logits + 1, harmonics / 5)


def assert_alike(found, true, unit=1.0):
    """Compressed files reorder the Gaussians, and round them."""
    distances, nearest = torch.cdist(true.means / unit, found.means / unit).min(dim=1)
    found = found[nearest]
    assert len(found) == len(true)
    assert distances.max() < 0.01
    assert_close(found.log_scales, true.log_scales, rtol=0, atol=0.04)
    assert_close(found.opacity_logits.sigmoid(), true.opacity_logits.sigmoid(), rtol=0, atol=0.004)
    assert_close(found.harmonics, true.harmonics, rtol=0, atol=0.07)
    assert torch.cosine_similarity(found.quaternions, true.quaternions).abs().min() > 0.9999


@pytest.mark.parametrize("terms", [1, 4, 16])
@pytest.mark.parametrize("name", ["a.ply", "a.Compressed.ply", "a.spz"])
def test_what_is_written_is_read_back(tmp_path, name, terms):
    write_gaussians(tmp_path / name, random_gaussians(terms), ["a comment"])
    gaussians, comments = read_splat_file(tmp_path / name)
    assert_alike(gaussians, random_gaussians(terms))
    assert comments == ([] if name == "a.spz" else ["a comment"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.ply", "a.compressed.ply"])
def test_another_library_reads_our_files_and_we_read_its(tmp_path, name):
    write_gaussians(tmp_path / name, random_gaussians(4), ["a comment"])
    theirs = gsply.plyread(tmp_path / name)
    harmonics = np.concatenate([theirs.sh0[:, None], theirs.shN], axis=1)
    fields = theirs.means, theirs.scales, theirs.quats, theirs.opacities, harmonics
    assert_alike(GaussianParameters(*map(torch.tensor, fields)), random_gaussians(4))
    gsply.plywrite(tmp_path / f"their-{name}", theirs, compressed="compressed" in name)
    assert len(read_splat_file(tmp_path / f"their-{name}")[0]) == 600


def test_no_column_of_zeros_is_written(tmp_path):
    gaussians = random_gaussians(16)
    gaussians.harmonics[:, 4:] = 0
    write_gaussians(tmp_path / "a.ply", gaussians)
    assert (tmp_path / "a.ply").read_bytes().count(b"property") == 14 + 9


@pytest.mark.parametrize("unit", [0.02, 3000])
def test_spz_has_the_precision_that_the_scene_needs(tmp_path, unit, caplog):
    write_gaussians(tmp_path / "a.spz", random_gaussians(1, unit=unit))
    assert_alike(read_splat_file(tmp_path / "a.spz")[0], random_gaussians(1, unit=unit), unit)
    assert not caplog.text


def test_a_scene_that_spz_cannot_hold_is_warned_of(tmp_path, caplog):
    gaussians = random_gaussians(1)
    write_gaussians(tmp_path / "a.spz", replace(gaussians, means=gaussians.means + 1e6))
    assert "does not suit .spz" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "damaged"),
        (b"ply and more than a few words", "no .spz"),
        (gzip.compress(b"some other archive"), "no .spz"),
        (gzip.compress(struct.pack("<4sII4B", b"NGSP", 9, 1, 0, 12, 0, 0)), "version 9"),
        (gzip.compress(struct.pack("<4sII4B", b"NGSP", 3, 5, 0, 12, 0, 0)), "damaged"),
        (gzip.compress(struct.pack("<4sII4B", b"NGSP", 3, 0, 0, 12, 0, 0)), "no Gaussians"),
        (struct.pack("<4sII", b"NGSP", 4, 2**31), "Gaussians in a file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_spz_says_why(tmp_path, content, cause):
    with pytest.raises(InputError, match=f"a.spz.*{cause}"):
        read(tmp_path, content, "a.spz")


@given(
    name=st.sampled_from(["a.compressed.ply", "a.spz"]),
    start=st.integers(0, 1200),
    length=st.integers(0, 9),
    patch=st.binary(max_size=6),
)
def test_a_damaged_compressed_file_is_read_or_refused(tmp_path_factory, name, start, length, patch):
    folder = tmp_path_factory.mktemp("fuzz")
    write_gaussians(folder / name, random_gaussians(4, count=50))
    content = (folder / name).read_bytes()
    try:
        is_sound = read(folder, content[:start] + patch + content[start + length :], name)[0].means.isfinite().all()
    except InputError as error:
        is_sound = name in str(error)
    assert is_sound


def test_rotated_harmonics_show_the_same_colours_along_rotated_directions():
    gaussians = random_gaussians(16)
    rotation = torch.from_numpy(Rotation.from_rotvec([0.3, -1.2, 2]).as_matrix()).float()
    rotated = harmonics_to_rgb(rotate_harmonics(gaussians.harmonics, rotation), gaussians.means @ rotation.T)
    assert_close(rotated, harmonics_to_rgb(gaussians.harmonics, gaussians.means), rtol=0, atol=1e-4)
