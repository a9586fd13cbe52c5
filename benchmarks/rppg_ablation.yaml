# The cost that every row of the ablation is given. Add one of the ablation presets, or none for the whole method.
data: {frames: 90, batch_size: 2}
trainer: {accelerator: cpu, precision: bf16-mixed, max_steps: 1200, limit_val_batches: 0}
