# A second stage, with --model.weights set to the first. It is how the package's FactorizePhys weights were finished:
# chunks are as long as those of `rppg measure`, and dropout keeps that network from overfitting to the generator.
seed_everything: 1
model:
  dropout: 0.1
  optimizer: {lr: 0.003, warmup_steps: 30}
data: {frames: 160, ceaseless_turning: 0.4, blood_noise: 1.2, pool: 0}
trainer: {max_steps: 1000, val_check_interval: 1000}
