# The second stage of the authors' configs, at 256 px: --preset paper --preset finetune --model.weights PRETRAINING_RUN
model:
  network: {resolution: 256, max_frames: 256}
  optimizer: {lr: 5.0e-5, warmup_steps: 1000}
  mse_only_steps: 500
data:
  views: {window: 256}
  repeats:
    RealEstate10K: 1
    DL3DV: 1
    Stereo4D: 2
    MultiCamVideo: 4
    DynamicReplica: 100
    PointOdyssey: 200
    Spring: 500
    Waymo: 0
    Ego-Exo4D: 0
  batch_size: 4
trainer:
  max_steps: 20000
