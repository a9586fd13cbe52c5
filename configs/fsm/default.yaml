# A small model on generated scenes: a few minutes on two CPU cores. Every other preset is applied over this one.
seed_everything: 0
checkpoint_every_n_steps: 200
model:
  network:
    decoder: lvsm
    resolution: 64
    patch_size: 8
    width: 64
    blocks: 3
    attention_head_size: 32
    chunk_views: 4
  optimizer:
    lr: 0.003
    warmup_steps: 50
    guard_after_steps: 50
data:
  views: {inputs: 8, targets: 4}
  batch_size: 2
trainer:
  accelerator: auto
  devices: 1
  max_steps: 1000
  val_check_interval: 250
  check_val_every_n_epoch: null
  log_every_n_steps: 10
  num_sanity_val_steps: 0
  enable_model_summary: false
