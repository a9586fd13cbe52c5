# A few tiny steps, for trying a set-up.
checkpoint_every_n_steps: 2
model:
  optimizer: {warmup_steps: 2}
data: {frames: 16, batch_size: 1, validation_samples: 1}
trainer: {accelerator: cpu, max_steps: 4, val_check_interval: 4, log_every_n_steps: 1}
