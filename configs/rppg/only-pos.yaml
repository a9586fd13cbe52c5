# An ablation: the canonical frame and the distillation from POS.
model:
  network: {warp: homography, lambertian: false}
  roi_weight: 0.0
  pos_weight: 0.1
