# A baseline: the real pairs that MDM starts from.
model: {seeding: k-means}
trainer: {max_steps: 0}
