# An ablation: the canonical frame and the Lambertian weight.
model:
  network: {warp: homography, lambertian: true}
  roi_weight: 0.0
  pos_weight: 0.0
