# An ablation: the paper's whole method, without its training recipe.
model:
  network: {formulas: paper, warp: homography, lambertian: true, backbone: factorizephys}
  roi_weight: 0.1
  pos_weight: 0.2
