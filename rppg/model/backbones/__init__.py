"""Backbones map canonical frames to a BVP signal. To add one, subclass `base.Backbone` and list it here."""

# The classes are named and not imported, so that checking a setting does not wait for PyTorch.
BACKBONES = {
    "beamformer": "rppg.model.backbones.beamformer:Beamformer",
    "factorizephys": "rppg.model.backbones.factorizephys:FactorizePhys",
    "physnet": "rppg.model.backbones.physnet:PhysNet",
}
