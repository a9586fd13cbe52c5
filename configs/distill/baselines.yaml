# Add it for a row of each baseline in the final table. `full` is the experts, which train on all real pairs.
model:
  baselines: [herding, k-center, forgetting, full]
