"""CanonicalPhys as its authors wrote it. Start with `network`."""
