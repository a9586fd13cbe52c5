# An ablation: the canonical frame and the consistency between regions.
model:
  network: {warp: homography, lambertian: false}
  roi_weight: 0.1
  pos_weight: 0.0
