"""Image files as TensorFlow reads them. Libraries undo the compression; the choice of pixels and channels is here.

A decoder gives [height, width, channels], with a first axis of frames if its format has them. `channels=0` asks for the
file's own. Bad contents are a ValueError.
"""
