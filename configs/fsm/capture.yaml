# Fine-tunes the shipped weights on real captures. Chosen when there is a --data.path and no --preset.
model:
  network:
    causal: true
    elastic: {importance: accumulated}
    guided: {table_slots: 320000}
  weights: shipped
  optimizer: {lr: 0.0004}
data:
  views: {inputs: 12, targets: 3, target_crop: 80}
trainer:
  max_steps: 300
  val_check_interval: 100
