# A baseline: real pairs whose mean stays near that of all.
model: {seeding: herding}
trainer: {max_steps: 0}
