# Continues the shipped weights on longer sequences in which the memory matters more. Run it with and without
# `--preset no-elastic` to get the two networks that fsm_ablation.py compares.
seed_everything: 1
model:
  network: {causal: true}
  weights: shipped
  optimizer: {lr: 0.001}
data:
  views: {inputs: 16, targets: 4, few_sources_share: 0.6}
  validation_samples: 4
trainer:
  max_steps: 600
  val_check_interval: 600
