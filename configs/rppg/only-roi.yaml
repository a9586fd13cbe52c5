# An ablation: the paper's canonical frame and its consistency between regions.
model:
  network: {formulas: paper, warp: homography, lambertian: false, backbone: factorizephys}
  roi_weight: 0.1
  pos_weight: 0.0
