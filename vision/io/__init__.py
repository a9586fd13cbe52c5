"""Reading and writing files: images, video, text and tensors."""
