# The second stage of the beamformer's weights: add it to `shipped`, with --model.weights set to that run. By then the
# network knows its pool's clips without a pulse by heart, so it sees new ones, too few times to do that again.
seed_everything: 1
model:
  optimizer: {lr: 0.002}
data: {pool: 2000, hardships: 0.7}
trainer: {max_steps: 1000, val_check_interval: 1000}
