# yaml-language-server: $schema=../schema/nnspec.schema.json
description: ResNet-18 as torchvision builds it; a model only.

model:
  input: [3, 224, 224]
  init: {weight: {kaiming_normal: {mode: fan_out}}}
  layers:
    - conv_bn: {name: stem, channels: 64, size: 7, stride: 2, activation: relu}
    - max_pool2d: {kernel_size: 3, stride: 2, padding: 1}
    - basic:                       # eight blocks; each pair after the first halves the image
        name: blocks
        each:
          channels: [64, 64, 128, 128, 256, 256, 512, 512]
          stride: [1, 1, 2, 1, 2, 1, 2, 1]
    - global_avg_pool
    - linear: {name: fc, out_features: 1000, init: {weight: default}}

blocks:
  conv_bn:
    params: [channels, {size: 3}, {stride: 1}]   # a name alone is required; a mapping gives a default
    layers:
      - conv2d: {out_channels: $channels, kernel_size: $size, stride: $stride, padding: $size // 2, bias: false}
      - batch_norm
  basic:
    params: [channels, {stride: 1}]
    layers:
      - residual:                  # adds its input, or its shortcut's output, to its layers' output
          activation: relu
          layers:
            - conv_bn: {channels: $channels, stride: $stride, activation: relu}
            - conv_bn: $channels
          shortcut:
            - conv_bn: {channels: $channels, size: 1, stride: $stride}
              when: $stride > 1 or $in_channels != $channels
