"""Changing the settings of a network that no tensor's shape depends on, such as its chunks and its elastic step."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from fsm.model.config import ElasticConfig, NetworkConfig
from vision.core.errors import InputError

NETWORK_SETTINGS = ("resolution", "chunk_views", "max_frames", "muon_steps", "base_rate")
_ELASTIC_FLAGS = {"enabled": "--elastic", "state": "--elastic-state"}  # The others are named as their settings.


@dataclass(frozen=True)
class Overrides:
    """New values for some settings of a `NetworkConfig`, and for some of its `ElasticConfig`."""

    network: Mapping[str, Any] = field(default_factory=dict)
    elastic: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_flags(cls, flags: Mapping[str, Any]) -> Self:
        """Collect the parsed flags that were given. Each is stored under the name of its setting."""
        network = {name: flags[name] for name in NETWORK_SETTINGS if flags.get(name) is not None}
        elastic_names = [setting.name for setting in fields(ElasticConfig)]
        elastic = {name: flags[name] for name in elastic_names if flags.get(name) is not None}
        if elastic.get("enabled") is False and len(elastic) > 1:
            others = ", ".join(flag_name(name) for name in elastic if name != "enabled")
            raise InputError(f"--no-elastic turns the elastic step off. Leave out either that or {others}.")
        return cls(network, elastic)

    def __bool__(self) -> bool:
        return bool(self.network or self.elastic)

    def apply(self, config: NetworkConfig) -> NetworkConfig:
        """Return `config` with these values, and with what they imply unless that is overridden too."""
        implied: dict[str, Any] = {"enabled": True} if self.elastic else {}
        if self.elastic.get("importance") == "accumulated":
            implied["state"] = "per-block"  # It has no shared form.
        elastic = replace(config.elastic, **{**implied, **self.elastic})
        # With all views in one chunk, the causal order and the paper's are the same function.
        causal = config.causal and self.network.get("chunk_views") != 0
        if causal and elastic.is_shared:
            if "state" in self.elastic:
                raise InputError("Causal weights have no shared elastic state. Leave out --elastic-state.")
            elastic = replace(elastic, state="per-block")
        return replace(config, causal=causal, elastic=elastic, **self.network)

    def warnings(self, config: NetworkConfig) -> Iterator[str]:
        """Yield a sentence for each value that has no effect in `config`, which is the result of `apply`."""
        elastic = config.elastic
        rule = "accumulated importance" if elastic.importance == "accumulated" else f"{elastic.anchor} anchor"
        for name in self.elastic:
            if name not in ("enabled", *settings_in_effect(elastic)):
                yield f"{flag_name(name)} has no effect with the {rule}."


def as_flags(config: NetworkConfig, *names: str) -> str:
    """Write the settings `names` and the elastic step as the flags that select them."""
    values = {name: getattr(config, name) for name in names}
    values |= {name: getattr(config.elastic, name) for name in settings_in_effect(config.elastic)}
    flags = [f"{flag_name(name)} {value}" for name, value in values.items()]
    return " ".join(flags if config.elastic.enabled else [*flags, "--no-elastic"])


def flag_name(setting: str) -> str:
    """Return the flag of `fsm evaluate` and `fsm import` that overrides a setting."""
    return _ELASTIC_FLAGS.get(setting, f"--{setting.replace('_', '-')}")


def settings_in_effect(elastic: ElasticConfig) -> list[str]:
    """List the settings that the chosen rule reads."""
    if not elastic.enabled:
        return []
    if elastic.importance == "accumulated":
        return ["importance", "state"]
    names = ["importance", "anchor", "state", "strength", "importance_decay"]
    return [*names, "anchor_decay"] if elastic.anchor == "streaming-ema" else names
