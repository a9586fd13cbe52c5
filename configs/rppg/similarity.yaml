# An ablation: the face is only shifted, rotated and scaled. No prior.
model:
  network: {formulas: reconstructed, warp: similarity, lambertian: false, backbone: factorizephys}
  roi_weight: 0.0
  pos_weight: 0.0
