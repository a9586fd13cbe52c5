# The shipped weights, tuned on your own videos. `--data.path` chooses this when there is no `--preset`.
model:
  weights: shipped
  pos_weight: 0.1
  dropout: 0.1
  optimizer: {lr: 0.0005}
trainer: {max_steps: 300, val_check_interval: 100}
