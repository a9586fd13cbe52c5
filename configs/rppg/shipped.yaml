# How the beamformer's weights in the package are made: generated faces only, which take 1 GB in the cache.
checkpoint_every_n_steps: 500
model:
  optimizer: {lr: 0.006, warmup_steps: 50, clip_norm: 1.0}
data:
  pool: 4000
  frames: 288
  batch_size: 8
  ceaseless_turning: 0.3
  blood_noise: 0.5
  hardships: 0.5
  validation_samples: 48
trainer: {accelerator: cpu, max_steps: 10000, val_check_interval: 10000, log_every_n_steps: 50}
