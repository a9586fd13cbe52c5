# For real captures on a CPU. Chosen when there is a --data.path and no --preset.
data:
  views: {inputs: 12, targets: 6, window: 256}
  batch_size: 1
trainer:
  max_steps: 2000
