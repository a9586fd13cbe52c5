# The second stage of the weights in the package: add it to `shipped`, with --model.weights set to that run.
seed_everything: 1
model:
  optimizer: {lr: 0.0005, warmup_steps: 30}
data: {seed: 1}
trainer: {devices: 1, strategy: auto, max_steps: 1200, val_check_interval: 1200}
