# The causal order: constant memory for any number of views, and scenes that can be continued.
model:
  network:
    causal: true
    elastic: {state: per-block}
