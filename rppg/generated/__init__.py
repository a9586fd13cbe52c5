"""Generated faces: a 3-D head with a known pulse, which turns, talks and blinks before an imperfect camera."""
