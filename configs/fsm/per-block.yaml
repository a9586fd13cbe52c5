# Ablation for the paper preset: an anchor and an importance for each block, as the paper's text describes.
model:
  network:
    elastic: {state: per-block}
