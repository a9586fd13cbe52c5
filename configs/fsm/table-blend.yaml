# The table's second stage, with the decoder: --preset table --preset table-blend --model.weights THAT_RUN
seed_everything: 1
model:
  trains: table-blend
  optimizer: {lr: 0.003}
data:
  views: {targets: 8, keep_views: 16}
  seed: 1
trainer:
  max_steps: 800
  val_check_interval: 400
