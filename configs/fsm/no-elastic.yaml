# Ablation: plain large-chunk test-time training (LaCT).
model:
  network:
    elastic: {enabled: false}
