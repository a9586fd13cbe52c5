"""The fit of a still scene, which is also the background of a moving one."""
