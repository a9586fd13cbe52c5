# An ablation: FactorizePhys on the paper's box crop, with no prior.
model:
  network: {formulas: paper, warp: box, lambertian: false, backbone: factorizephys}
  roi_weight: 0.0
  pos_weight: 0.0
