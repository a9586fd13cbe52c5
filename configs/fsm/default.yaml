# The guided decoder from scratch on generated scenes: a few minutes on two CPU cores.
# Every other preset is applied over this one.
seed_everything: 0
checkpoint_every_n_steps: 200
model:
  network:
    decoder: guided
  muon: true
  optimizer: {lr: 0.004, warmup_steps: 20, weight_decay: 0.02, guard_after_steps: 0, clip_norm: 2.0, skip_norm: null}
data:
  views: {inputs: 8, targets: 4, target_crop: 64}
  validation_samples: 16
  batch_size: 1
trainer:
  accelerator: auto
  devices: 1
  max_steps: 500
  val_check_interval: 250
  check_val_every_n_epoch: null
  log_every_n_steps: 10
  num_sanity_val_steps: 0
  enable_model_summary: false
