# LVSM pretraining as in the authors' config: 312,347,208 parameters at 128 px, for 8 GPUs. It starts from scratch, as
# that config does. The paper's final model started from LaCT weights that were trained on DL3DV.
# The paper's text names seven data sets. The config has two more, Waymo and Ego-Exo4D.
checkpoint_every_n_steps: 1000
model:
  network:
    decoder: lvsm
    resolution: 128
    patch_size: 8
    width: 768
    blocks: 24
    attention_head_size: 64
    memory_heads: 1
    memory_expansion: 2
    chunk_views: 8
    max_frames: 128
    # Shared state is what the authors' code does. The paper describes per-block state: add the per-block preset.
    elastic: {importance: si, anchor: streaming-ema, state: shared}
  muon: false
  optimizer:
    lr: 1.0e-4
    lr_devices: 8
    warmup_steps: 2500
    weight_decay: 0.05
    guard_after_steps: 1000
    clip_norm: 1.0
    skip_norm: 4.0
  lpips_weight: 0.5
  mse_only_steps: 2500
  activation_checkpointing: true
data:
  views: {inputs: 32, targets: 32, window: 128, target_crop: null, normalize_with_targets: true}
  # By the names of the folders directly under --data.path, or of the sets in a mixture that has no weights.
  repeats:
    RealEstate10K: 1
    DL3DV: 1
    Stereo4D: 1
    MultiCamVideo: 1
    DynamicReplica: 100
    PointOdyssey: 200
    Spring: 500
    Waymo: 1
    Ego-Exo4D: 1
  validation_samples: 128
  batch_size: 16
  num_workers: 8
trainer:
  devices: auto
  strategy: fsdp2
  precision: bf16-mixed
  max_steps: 80000
  val_check_interval: 2000
  log_every_n_steps: 50
