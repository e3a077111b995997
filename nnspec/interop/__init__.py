"""Out of nnspec and into it: Python source, ONNX and pt2 files, and existing modules."""
