"""Writing video and HEIC as phones do, with colour maths that follows the standards and shares no code with ours."""

import io
import struct
from fractions import Fraction

import av
import numpy as np

BT709, UNSPECIFIED, BT601, BT2020, DISPLAY_P3 = 1, 2, 6, 9, 12
SRGB, PQ, HLG = 13, 16, 18
LUMA = {BT709: (0.2126, 0.7152, 0.0722), BT601: (0.299, 0.587, 0.114), BT2020: (0.2627, 0.678, 0.0593)}
FROM_SRGB = {
    BT709: np.eye(3),
    BT2020: np.array([[0.627404, 0.329283, 0.043313], [0.069097, 0.91954, 0.011362], [0.016391, 0.088013, 0.895595]]),
    DISPLAY_P3: np.array([[0.822462, 0.177538, 0], [0.033194, 0.966806, 0], [0.017083, 0.072397, 0.91052]]),
}
COLOURS = np.array([[200, 60, 50], [70, 180, 80], [60, 80, 210], [215, 160, 130], [128, 128, 128], [25, 25, 25]])


def chart(side=16):
    """Return two rows of three coloured squares."""
    return COLOURS.reshape(2, 3, 3).repeat(side, 0).repeat(side, 1).astype(np.uint8)


def chart_colours(pixels):
    """Return the colours at the middles of a chart's squares, from 0 to 255."""
    height, width, _ = pixels.shape
    middles = pixels[height // 4 :: height // 2, width // 6 :: width // 3].reshape(-1, 3)
    return middles / (np.iinfo(pixels.dtype).max / 255)


def encode_light(light, transfer):
    """Return the signal for display light, of which 1 is the reference white."""
    if transfer == PQ:
        power = (light * 203 / 10_000) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    if transfer == HLG:
        display = light * 203 / 1000
        scene = display * (display @ LUMA[BT2020]).clip(1e-12)[..., None] ** (1 / 1.2 - 1)
        upper = 0.17883277 * np.log((12 * scene - 0.28466892).clip(1e-12)) + 0.55991073
        return np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)
    if transfer == SRGB:
        return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return light ** (1 / 2.4)


def encode_image(pixels, primaries, transfer):
    """Return the signal that shows an SDR image in another colour space."""
    signal = pixels / 255
    srgb_light = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    light = srgb_light if transfer == SRGB else signal**2.4
    return encode_light(light @ FROM_SRGB[primaries].T, transfer)


def yuv_frame(signal, matrix, bits, full_range):
    """Make a 4:2:0 frame of an RGB signal from 0 to 1."""
    red_weight, _, blue_weight = LUMA[matrix]
    luma = signal @ LUMA[matrix]
    chromas = ((signal[..., 2] - luma) / (2 - 2 * blue_weight), (signal[..., 0] - luma) / (2 - 2 * red_weight))
    step = 2 ** (bits - 8)
    planes = [luma * (2**bits - 1) if full_range else step * (16 + 219 * luma)]
    planes += [128 * step + chroma[::2, ::2] * (2**bits - 1 if full_range else 224 * step) for chroma in chromas]
    frame = av.VideoFrame(signal.shape[1], signal.shape[0], "yuv420p" if bits == 8 else f"yuv420p{bits}le")
    for plane, values in zip(frame.planes, planes, strict=True):
        rows = np.frombuffer(plane, np.uint8 if bits == 8 else "<u2").reshape(plane.height, -1)
        rows[:, : plane.width] = values.round()
    return frame


def write_clip(
    target, signals, matrix=BT709, *, tags=(BT709, BT709, BT709), bits=8, full_range=False, codec="libx264", **shape
):
    """Write lossless video whose `tags` are primaries, transfer and matrix. `shape` has `aspect` and `display`."""
    frames = [yuv_frame(signal, matrix, bits, full_range) for signal in signals]
    x265 = "lossless=1:log-level=none:pools=1:info=0:bframes=0"  # With B-frames, a lone frame gets a random timestamp.
    options = {"libx264": {"qp": "0"}, "libx265": {"x265-params": x265}}
    with av.open(target, "w", format="mp4" if isinstance(target, io.BytesIO) else None) as container:
        stream = container.add_stream(codec, 30, options=options.get(codec))
        stream.width, stream.height, stream.pix_fmt = frames[0].width, frames[0].height, frames[0].format.name
        context = stream.codec_context
        context.color_primaries, context.color_trc, context.colorspace = tags
        context.color_range = 2 if full_range else 1
        context.sample_aspect_ratio = Fraction(shape.get("aspect", 1))
        if "display" in shape:
            stream.set_display_rotation(*shape["display"])
        for frame in [*frames, None]:
            container.mux(stream.encode(frame))
    return target


def box(kind, *parts, version=None):
    body = (b"" if version is None else bytes([version, 0, 0, 0])) + b"".join(parts)
    return struct.pack(">I4s", 8 + len(body), kind) + body


def _hevc_item(signal, tags, bits):
    """Return the decoder's configuration and the coded bytes of one image."""
    video = write_clip(io.BytesIO(), [signal], tags[2], tags=tags, bits=bits, full_range=True, codec="libx265")
    video.seek(0)
    with av.open(video) as container:
        return container.streams.video[0].codec_context.extradata, bytes(next(container.demux()))


def heic(signal, *, tags=(BT709, SRGB, BT601), bits=8, turns=0, mirror=None, exif=b"", icc=b"", size_hw=None):
    """Return a HEIC file of 64-pixel tiles. It is turned anticlockwise, then mirrored top to bottom (0) or sideways."""
    height, width = size_hw or signal.shape[:2]
    rows, columns = (-(-side // 64) for side in signal.shape[:2])
    padded = np.pad(signal, ((0, -signal.shape[0] % 64), (0, -signal.shape[1] % 64), (0, 0)), mode="edge")
    tiles = [_hevc_item(tile, tags, bits) for row in np.vsplit(padded, rows) for tile in np.hsplit(row, columns)]
    items = [(b"grid", struct.pack(">4B2H", 0, 0, rows - 1, columns - 1, width, height))]
    items += [(b"hvc1", coded) for _, coded in tiles]
    items += [(b"Exif", struct.pack(">I", 6) + exif)] if exif else []
    tile_ids = range(2, 2 + len(tiles))
    properties = [
        box(b"hvcC", tiles[0][0]),
        box(b"ispe", struct.pack(">2I", 64, 64), version=0),
        box(b"ispe", struct.pack(">2I", width, height), version=0),
        box(b"colr", b"prof" + icc if icc else struct.pack(">4s3HB", b"nclx", *tags, 128)),
        box(b"irot", bytes([turns])),
        *([] if mirror is None else [box(b"imir", bytes([mirror]))]),
    ]
    essential = 128
    of_grid = [3, 4, *(essential + index for index in range(5, len(properties) + 1))]
    links = [bytes([0, 1, len(of_grid), *of_grid]), *(bytes([0, tile, 3, essential + 1, 2, 4]) for tile in tile_ids)]
    references = [box(b"dimg", struct.pack(f">{2 + len(tiles)}H", 1, len(tiles), *tile_ids))]
    references += [box(b"cdsc", struct.pack(">3H", len(items), 1, 1))] if exif else []
    entries = [box(b"infe", struct.pack(">2H4sx", n, 0, kind), version=2) for n, (kind, _) in enumerate(items, 1)]

    def header(start):
        offsets = np.cumsum([start, *(len(data) for _, data in items)])
        places = [struct.pack(">3H2I", n + 1, 0, 1, offsets[n], len(data)) for n, (_, data) in enumerate(items)]
        return box(b"ftyp", b"heic\0\0\0\0mif1heic") + box(
            b"meta",
            box(b"hdlr", struct.pack(">4x4s13x", b"pict"), version=0),
            box(b"pitm", struct.pack(">H", 1), version=0),
            box(b"iinf", struct.pack(">H", len(items)), *entries, version=0),
            box(b"iref", *references, version=0),
            box(b"iprp", box(b"ipco", *properties), box(b"ipma", struct.pack(">I", len(links)), *links, version=0)),
            box(b"iloc", struct.pack(">2BH", 0x44, 0, len(items)), *places, version=0),
            version=0,
        )

    return header(len(header(0)) + 8) + box(b"mdat", *(data for _, data in items))
