# yaml-language-server: $schema=../schema/nnspec.schema.json
description: MobileNetV2 as torchvision builds it; a model only.

model:
  input: [3, 224, 224]
  init: {weight: {kaiming_normal: {mode: fan_out}}, bias: zeros}
  layers:
    - conv_bn: {name: stem, channels: 32, size: 3, stride: 2, activation: relu6}
    - stage:                       # the table of the paper, column by column
        name: stages
        each:
          expand: [1, 6, 6, 6, 6, 6, 6]
          channels: [16, 24, 32, 64, 96, 160, 320]
          count: [1, 2, 3, 4, 3, 3, 1]
          stride: [1, 2, 2, 2, 1, 2, 1]
    - conv_bn: {name: top, channels: 1280, activation: relu6}
    - global_avg_pool
    - dropout: 0.2
    - linear: {name: fc, out_features: 1000, init: {weight: {normal: {std: 0.01}}}}

blocks:
  conv_bn:
    params: [channels, {size: 1}, {stride: 1}, {groups: 1}]
    layers:
      - conv2d:
          {out_channels: $channels, kernel_size: $size, stride: $stride, padding: $size // 2, groups: $groups, bias: false}
      - batch_norm
  bottleneck:                      # widen, filter each channel alone, narrow
    params: [expand, channels, {stride: 1}]
    layers:
      - conv_bn: {channels: $in_channels * $expand, activation: relu6, when: $expand > 1}
      - conv_bn: {channels: $in_channels, size: 3, stride: $stride, groups: $in_channels, activation: relu6}
      - conv_bn: $channels
  stage:                           # the first block changes the shape; the others are residual
    params: [expand, channels, count, stride]
    layers:
      - bottleneck: {expand: $expand, channels: $channels, stride: $stride}
      - residual: [bottleneck: {expand: $expand, channels: $channels}]
        repeat: $count - 1
