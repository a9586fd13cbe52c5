# A baseline: real pairs, drawn at random.
model: {seeding: random}
trainer: {max_steps: 0}
