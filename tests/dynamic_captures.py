"""A bright point that moves before a few cameras, written in the layouts of the field's dynamic data sets.

Each writer draws the point where its layout's own definition puts it, from the numbers that it stores. It uses no
geometry of ours, so a reader is right if its cameras find the point in the images.
"""

import av
import numpy as np
from PIL import Image

from tests.captures import write_json

WIDTH = 96
HEIGHT = 64
TIMES = 6
BACKGROUND = 40
RIG_CAMERAS = (0, 1, 2, 10)  # The released rigs lack some numbers too.


def point_at(time):
    return np.array([5.2 - 0.1 * time, 2.6 - 0.17 * time, 1.7 - 0.06 * time])


def camera_at(place):
    """Return the centre, and the directions right, down and forward, in a world whose z axis points up."""
    centre = np.array([1 + 0.02 * place, 1.5 + 0.13 * place, 0.8 + 0.05 * place])
    forward = np.array([5, 2, 1]) - centre
    forward /= np.linalg.norm(forward)
    right = np.cross(forward, [0.1, 0.2, 1])
    right /= np.linalg.norm(right)
    return centre, right, np.cross(forward, right), forward


def draw(x_px, y_px, shrink=1):
    """Draw a spot. The centre of the top-left pixel is (0.5, 0.5)."""
    rows, columns = np.mgrid[:HEIGHT, :WIDTH] + 0.5
    spot = np.exp(-((columns - x_px) ** 2 + (rows - y_px) ** 2) / 12)
    return Image.fromarray(np.rint(BACKGROUND + 200 * spot).astype(np.uint8)).convert("RGB").reduce(shrink)


def find_spot(pixels):
    """Return the centre of the bright area of an image or a mask, as x and y."""
    grey = pixels.astype(float) if pixels.ndim == 2 else (pixels.mean(axis=-1) - BACKGROUND - 10).clip(0)
    rows, columns = np.indices(grey.shape) + 0.5
    return np.average(columns, weights=grey), np.average(rows, weights=grey)


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, quality=95)


def mask_of(image):
    return image.convert("L").point(lambda value: 255 * (value > 100)).convert("1")


def write_video(images, path, fps=30, **x264_options):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=fps, options={"crf": "10", **x264_options})
        stream.width, stream.height = images[0].size
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())


def neural3d_camera(number):
    """Return a camera's row of poses_bounds.npy and its frames. The row describes frames of twice the size."""
    centre, right, down, forward = camera_at(number)
    matrix = np.column_stack([down, right, -forward, centre, [2 * HEIGHT, 2 * WIDTH, 180 + number]])
    images = []
    for time in range(TIMES):
        below, beside, behind = matrix[:, :3].T @ (point_at(time) - matrix[:, 3])
        height, width, focal = matrix[:, 4] / 2
        images.append(draw(width / 2 + focal * beside / -behind, height / 2 + focal * below / -behind))
    return [*matrix.flat, 2, 9], images


def neural3d(root, cameras=RIG_CAMERAS, frame_names=None):
    root.mkdir(parents=True, exist_ok=True)
    rows = []
    for number in cameras:
        row, images = neural3d_camera(number)
        rows.append(row)
        if frame_names is None:
            write_video(images, root / f"cam{number:02d}.mp4")
        else:
            for time, image in enumerate(images):
                save(image, root / frame_names(number, time))
    np.save(root / "poses_bounds.npy", rows)
    return root / "poses_bounds.npy"


def neural3d_frames(root):
    return neural3d(root, frame_names=lambda camera, time: f"cam{camera:02d}/images/{time:04d}.png")


def panoptic(root):
    for split, cameras in (("train", RIG_CAMERAS[1:]), ("test", RIG_CAMERAS[:1])):
        tables = {key: [[] for _ in range(TIMES)] for key in ("k", "w2c", "fn", "cam_id")}
        for time, number in ((time, number) for time in range(TIMES) for number in cameras):
            centre, *axes = camera_at(number)
            w2c = np.vstack([np.column_stack([axes, -np.array(axes) @ centre]), [0, 0, 0, 1]])
            k = np.array([[90 + number, 0, 45], [0, 84, 35], [0, 0, 1]])
            x, y, depth = k @ (w2c @ [*point_at(time), 1])[:3]
            image = draw(x / depth, y / depth)
            name = f"{number}/{time:06d}"
            save(image, root / f"ims/{name}.jpg")
            if split == "train":
                save(mask_of(image), root / f"seg/{name}.png")
            for key, value in (("k", k.tolist()), ("w2c", w2c.tolist()), ("fn", f"{name}.jpg"), ("cam_id", number)):
                tables[key][time].append(value)
        write_json(root / f"{split}_meta.json", {"w": WIDTH, "h": HEIGHT, **tables})
    return root / "train_meta.json"


def nerfies_item(root, name, place, time, scales, tangential_key="tangential_distortion"):
    """Write an item's camera, and its image at each scale. The lens moves the point by about a pixel."""
    centre, *axes = camera_at(place)
    k1, k2, k3 = radial = [0.5, -2, 20]
    p1, p2 = tangential = [0.04, -0.03]
    camera = {
        "orientation": np.array(axes).tolist(),
        "position": centre.tolist(),
        "focal_length": 90,
        "principal_point": [45, 35],
        "skew": 0.0,
        "pixel_aspect_ratio": 1.1,
        "radial_distortion": radial,
        tangential_key: tangential,
        "image_size": [WIDTH, HEIGHT],
    }
    write_json(root / f"camera/{name}.json", camera)
    local = np.array(camera["orientation"]) @ (point_at(time) - camera["position"])
    x, y = local[:2] / local[2]
    r2 = x**2 + y**2
    stretch = 1 + k1 * r2 + k2 * r2**2 + k3 * r2**3
    distorted_x = x * stretch + 2 * p1 * x * y + p2 * (r2 + 2 * x**2)
    distorted_y = y * stretch + 2 * p2 * x * y + p1 * (r2 + 2 * y**2)
    for scale in scales:
        save(draw(90 * distorted_x + 45, 90 * 1.1 * distorted_y + 35, scale), root / f"rgb/{scale}x/{name}.png")


def nerfies_lists(root, metadata, train, val):
    write_json(root / "metadata.json", metadata)
    write_json(root / "scene.json", {"scale": 0.04, "center": [5, 2, 1], "near": 0.02, "far": 0.8})
    lists = {
        "count": len(metadata),
        "num_exemplars": len(train),
        "ids": [*metadata],
        "train_ids": train,
        "val_ids": val,
    }
    return write_json(root / "dataset.json", lists)


def nerfies(root):
    """Two phones on one handle, which take turns to give the training view."""
    metadata = {}
    for camera, side in enumerate(("left", "right")):
        for time in range(TIMES):
            nerfies_item(root, f"{side}_{time:06d}", time + 2 * camera, time, [1, 2], "tangential")
            metadata[f"{side}_{time:06d}"] = {"warp_id": time, "appearance_id": camera, "camera_id": camera}
    train = [name for name, entry in metadata.items() if entry["warp_id"] % 2 == entry["camera_id"]]
    return nerfies_lists(root, metadata, train, [name for name in metadata if name not in train])


def hypernerf(root):
    """One video with no validation list, as in the interpolation scenes."""
    metadata = {}
    for time in range(8):
        nerfies_item(root, f"{time + 1:06d}", time, time, [2])
        metadata[f"{time + 1:06d}"] = {"time_id": time, "warp_id": 0, "appearance_id": 0, "camera_id": 0}
    return nerfies_lists(root, metadata, [*metadata], [])


def dycheck(root):
    """A moving phone whose images have holes, and a fixed one that tests at some of its times."""
    metadata = {}
    names = {"train": [], "val": []}
    for camera, split, times in ((0, "train", range(TIMES)), (1, "val", (0, 1, 4))):
        for time in times:
            name = f"{camera}_{time:05d}"
            nerfies_item(root, name, 10 if camera else time, time, [1, 2])
            metadata[name] = {"warp_id": time, "appearance_id": time, "camera_id": camera}
            names[split].append(name)
            with Image.open(root / f"rgb/1x/{name}.png") as image:
                rgba = np.array(image.convert("RGBA"))
            if camera:
                save(mask_of(Image.fromarray(rgba).reduce(2)), root / f"covisible/2x/val/{name}.png")
            else:
                rgba[55:60, 80:90] = 0
            save(Image.fromarray(rgba), root / f"rgb/1x/{name}.png")
        lists = {"frame_names": names[split], "camera_ids": [camera] * len(times), "time_ids": [*times]}
        write_json(root / f"splits/{split}.json", lists)
    write_json(root / "extra.json", {"factor": 2, "fps": 30})
    return nerfies_lists(root, metadata, names["train"], names["val"])


WRITERS = {
    neural3d: "neural3d",
    neural3d_frames: "neural3d",
    panoptic: "panoptic",
    nerfies: "nerfies",
    hypernerf: "nerfies",
    dycheck: "nerfies",
}
