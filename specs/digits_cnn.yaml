# yaml-language-server: $schema=../schema/nnspec.schema.json
description: A first convolutional network, on digits that need no download.

data:
  source: digits                   # 1,797 images of [1, 8, 8]; a tenth each is held out to validate and test

model:
  layers:                          # the size of each layer's input is inferred
    - conv2d: {out_channels: 32, kernel_size: 3, padding: 1}
    - batch_norm
    - relu
    - conv2d: {out_channels: 64, kernel_size: 3, padding: 1}
    - batch_norm
    - relu
    - max_pool2d: 2                # [64, 8, 8] becomes [64, 4, 4]
    - flatten
    - dropout: 0.2
    - linear: $outputs             # one score for each class; the loss applies the softmax

train:
  epochs: 15
  optimizer: {adamw: 3e-3}         # one value is the learning rate
  schedule: one_cycle
