# Teaches a trained guided network to draw from its ray table alone, on long generated videos. The rest stays frozen.
# Give it --model.weights, and follow it with `table-blend`.
checkpoint_every_n_steps: 50
model:
  network:
    causal: true
    elastic: {importance: accumulated}
    guided: {table_slots: 320000}
  trains: table
  weights: shipped
  optimizer: {lr: 0.004}
data:
  views: {inputs: 32, targets: 16, target_crop: null, keep_views: 8}
  validation_samples: 8
trainer:
  max_steps: 200
  val_check_interval: 200
