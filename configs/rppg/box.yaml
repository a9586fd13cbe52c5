# An ablation: plain FactorizePhys, with its box crop and no prior.
model:
  network: {warp: box, lambertian: false}
  roi_weight: 0.0
  pos_weight: 0.0
