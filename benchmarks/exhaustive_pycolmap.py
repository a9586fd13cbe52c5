"""The baseline for finding cameras: pycolmap's exhaustive pipeline, with 2,048 features an image and one lens.

    python benchmarks/exhaustive_pycolmap.py IMAGES RESULT.json

The result has the world-from-camera matrix and the focal length of each image that was placed, by its name.
"""

import json
import sys
import tempfile
from pathlib import Path

import pycolmap

if __name__ == "__main__":
    images, result = map(Path, sys.argv[1:])
    pycolmap.logging.minloglevel = int(pycolmap.logging.Level.FATAL)
    extraction = pycolmap.FeatureExtractionOptions()
    extraction.sift.max_num_features = 2048
    options = pycolmap.IncrementalPipelineOptions(min_model_size=3, max_num_models=3, random_seed=0)
    with tempfile.TemporaryDirectory() as scratch:
        database = Path(scratch, "features.db")
        pycolmap.extract_features(
            database, images, camera_mode=pycolmap.CameraMode.SINGLE, extraction_options=extraction
        )
        pycolmap.match_exhaustive(database)
        models = pycolmap.incremental_mapping(database, images, scratch, options).values()
    placed = {}
    for model in sorted(models, key=lambda model: model.num_reg_images())[-1:]:
        for image in map(model.image, model.reg_image_ids()):
            camera = model.camera(image.camera_id)
            pose = [*image.cam_from_world().inverse().matrix().tolist(), [0, 0, 0, 1]]
            placed[image.name] = pose, camera.params[0] / max(camera.width, camera.height)
    result.write_text(json.dumps(placed))
