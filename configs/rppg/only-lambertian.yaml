# An ablation: the paper's canonical frame and its Lambertian weight.
model:
  network: {formulas: paper, warp: homography, lambertian: true, backbone: factorizephys}
  roi_weight: 0.0
  pos_weight: 0.0
