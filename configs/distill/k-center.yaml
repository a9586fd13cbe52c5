# A baseline: real pairs that lie far from each other.
model: {seeding: k-center}
trainer: {max_steps: 0}
