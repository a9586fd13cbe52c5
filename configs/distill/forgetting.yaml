# A baseline: the real pairs that training forgets least.
model: {seeding: forgetting}
trainer: {max_steps: 0}
