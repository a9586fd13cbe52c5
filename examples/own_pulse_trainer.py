"""Train CanonicalPhys in a Trainer of your own.

Usage: python examples/own_pulse_trainer.py STEPS OUT.safetensors [DATASET]
"""

import sys

from pytorch_lightning import Trainer, seed_everything

from rppg.training import NetworkConfig, RppgModule, pulse_data

steps = int(sys.argv[1])
out = sys.argv[2]
dataset = sys.argv[3] if len(sys.argv) > 3 else None  # None trains on generated faces.

seed_everything(0)
network = NetworkConfig(formulas="paper")
module = RppgModule(network, roi_weight=0.1, pos_weight=0.2)
data = pulse_data(path=dataset, network=network, frames=64, batch_size=2, validation_samples=8)

trainer = Trainer(
    max_steps=steps,
    val_check_interval=100,
    num_sanity_val_steps=0,
    logger=False,
    enable_checkpointing=False,
)
trainer.fit(module, datamodule=data)
module.export(out)  # For rppg.measure(video, weights=out)
