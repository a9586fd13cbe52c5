# FactorizePhys with the homography and the three priors that we reconstructed from the paper's abstract.
model:
  network: {formulas: reconstructed, warp: homography, lambertian: true, backbone: factorizephys}
  roi_weight: 0.1
  pos_weight: 0.1
data: {frames: 90}
