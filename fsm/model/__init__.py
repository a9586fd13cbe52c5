"""The FSM network in plain PyTorch (Ma et al., arXiv 2604.07350). `docs/fsm-method.md` maps equations to files."""
