"""Writing models: the one editor, the copies that expose tensors, and firmware sources."""
