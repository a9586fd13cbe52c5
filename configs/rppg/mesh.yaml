# An ablation: FactorizePhys under the mesh warp, with no prior.
model:
  network: {formulas: reconstructed, warp: mesh, lambertian: false, backbone: factorizephys}
  roi_weight: 0.0
  pos_weight: 0.0
