"""Generated 4D scenes: textured objects that move and hide one another, with exact cameras and depth."""
