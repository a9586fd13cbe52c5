# How the weights in the package are made: generated faces only. On a CPU without bfloat16 instructions, add
# --trainer.precision 32.
checkpoint_every_n_steps: 250
model:
  optimizer: {warmup_steps: 100}
data: {frames: 90, batch_size: 2, validation_samples: 48}
trainer: {accelerator: cpu, precision: bf16-mixed, max_steps: 8000, val_check_interval: 2000, log_every_n_steps: 20}
