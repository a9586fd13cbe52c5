"""Teach one LaCET layer to remember key-value pairs that it is shown once, and then stream pairs to it.

Usage: python examples/associative_recall.py STEPS
"""

import sys

import torch
import torch.nn.functional as F
from torch import nn

from fsm import ElasticConfig, LaCETLayer

SYMBOLS = 32
PAIRS = 16
CHUNK_SIZE = 4
WIDTH = 32


def random_pairs(batch: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Every sequence pairs its keys with other values, so the answers can come only from the memory."""
    keys = torch.rand(batch, SYMBOLS).argsort()[:, :PAIRS]
    values = torch.randint(SYMBOLS, (batch, PAIRS))
    return keys, values


torch.manual_seed(0)
embed_key = nn.Embedding(SYMBOLS, WIDTH)
embed_value = nn.Embedding(SYMBOLS, WIDTH)
layer = LaCETLayer(WIDTH, chunk_size=CHUNK_SIZE, elastic=ElasticConfig(importance="accumulated"))
classify = nn.Linear(WIDTH, SYMBOLS)
optimizer = torch.optim.Adam(nn.ModuleList([embed_key, embed_value, layer, classify]).parameters(), lr=0.01)

for _ in range(int(sys.argv[1])):
    keys, values = random_pairs(16)
    tokens = torch.cat([embed_key(keys) + embed_value(values), embed_key(keys)], dim=1)
    output, _ = layer(tokens, input_count=PAIRS)  # The pairs write, and the bare keys only read.
    loss = F.cross_entropy(classify(output[:, PAIRS:]).flatten(0, 1), values.flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

with torch.no_grad():
    keys, values = random_pairs(128)
    state = None
    for chunk in (embed_key(keys) + embed_value(values)).split(CHUNK_SIZE, dim=1):
        _, state = layer(chunk, state)
    for name, memory in (("the streamed memory", state), ("an empty memory", None)):
        output, _ = layer(embed_key(keys), memory, input_count=0)
        accuracy = (classify(output).argmax(dim=-1) == values).float().mean()
        print(f"Recalled from {name}: {accuracy:.0%}")
