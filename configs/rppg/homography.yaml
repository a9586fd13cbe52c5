# An ablation: the paper's canonical frame, with no prior.
model:
  network: {formulas: paper, warp: homography, lambertian: false, backbone: factorizephys}
  roi_weight: 0.0
  pos_weight: 0.0
