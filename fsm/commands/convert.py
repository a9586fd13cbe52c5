"""`fsm import` converts a checkpoint of the authors' code to our weights file."""

from argparse import Namespace

from fsm.model.checkpoint_import import import_checkpoint
from fsm.model.overrides import Overrides
from fsm.model.weights import save_weights
from vision.core.errors import InputError
from vision.io.atomic import require_writable
from vision.io.hub import local_file


def run(options: Namespace) -> None:
    if options.out.suffix != ".safetensors":
        raise InputError(f"Cannot write {options.out}: give a name that ends in .safetensors.")
    flags = Overrides.from_flags(vars(options))
    require_writable(options.out)  # Before a download of gigabytes
    network = import_checkpoint(local_file(options.checkpoint), elastic=flags.elastic, **flags.network)
    save_weights(network, options.out)
    config = network.config
    parameters = sum(parameter.numel() for parameter in network.parameters())
    print(f"Wrote {options.out}: {parameters:,} parameters in {config.blocks} blocks of width {config.width}.")
