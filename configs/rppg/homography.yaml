# An ablation: the canonical frame, with no prior.
model:
  network: {warp: homography, lambertian: false}
  roi_weight: 0.0
  pos_weight: 0.0
