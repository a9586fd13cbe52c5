# CanonicalPhys as its authors train it. For MMPD they use --data.frames 160. They average seeds 0, 1 and 2.
checkpoint_every_n_steps: 500
model:
  network: {formulas: paper, warp: homography, lambertian: true, backbone: factorizephys}
  roi_weight: 0.1
  pos_weight: 0.2
  epochs: 30
  muon: false
  dropout: 0.1
  activation_checkpointing: true
  optimizer: {lr: 0.001, one_cycle: true, betas: [0.9, 0.999], weight_decay: 0.0, guard_after_steps: 0, clip_norm: 5.0}
data: {split: toolbox, frames: 128, random_starts: false, batch_size: 4, num_workers: 4, validation_samples: 1000000}
trainer: {precision: 32, max_steps: 10000000} # The epochs end the run, and decide when it is validated.
