"""Pixels: cut-out, placement, colour, shadow and layers. Nothing here imports ComfyUI.

Pictures are float32 tensors of shape (channels, height, width), sRGB in [0, 1], on the CPU.
A mask is a picture with one channel.
"""
