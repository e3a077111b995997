# yaml-language-server: $schema=../schema/nnspec.schema.json
description: A small convolutional network for CIFAR-10 photos.
vars: {width: 32}                  # try --set vars.width=64

data:
  source: cifar10                  # downloaded once, into $NNSPEC_DATA or your cache folder
  augment:                         # for training rows only; each image draws its own
    - random_crop: {padding: 4}
    - horizontal_flip

model:
  init: {weight: kaiming_normal, bias: zeros}
  layers:
    - conv_unit: {each: {channels: [$width, $width * 2, $width * 4]}}   # three copies in a row
    - flatten
    - linear: $outputs             # one score for each class

blocks:                            # a block is a layer of your own, made of other layers
  conv_unit:
    params: [channels]
    layers:
      - conv2d: {out_channels: $channels, kernel_size: 3, padding: 1}   # in_channels is inferred
      - batch_norm
      - relu
      - max_pool2d: 2              # halves the height and the width

train:
  epochs: 10
  batch_size: 128
  optimizer: {adamw: {lr: 3e-3, weight_decay: 0.05}}
  schedule: one_cycle              # the rate rises to `lr`, then falls to almost nothing
