# FactorizePhys's published recipe, from scratch, with the homography and the three priors. CanonicalPhys's own recipe
# is not known. Set trainer.max_steps to 10 epochs: 2.5 times the number of chunks that the run prints at its start.
checkpoint_every_n_steps: 500
model:
  muon: false
  dropout: 0.1
  warp_samples: 3
  activation_checkpointing: true
  optimizer: {lr: 0.001, one_cycle: true, betas: [0.9, 0.999], weight_decay: 0.0, guard_after_steps: 1000000000}
data: {frames: 160, random_starts: false, batch_size: 4, num_workers: 4, validation_samples: 200}
trainer: {precision: bf16-mixed, max_steps: 2000, val_check_interval: 200}
