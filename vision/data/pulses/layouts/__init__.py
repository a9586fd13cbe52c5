"""One module for each layout of pulse videos. Each recognises a path by names alone, and reads it on demand."""
