# yaml-language-server: $schema=../schema/nnspec.schema.json
description: A U-Net that gives each pixel a class; a model only.
vars: {width: 32, classes: 2}

model:
  input: [3, 128, 128]
  layers:
    - double_conv: {name: level1, channels: $width}
    - down: {name: level2, channels: $width * 2}
    - down: {name: level3, channels: $width * 4}
    - down: {name: bottom, channels: $width * 8}
    - up: {name: up3, from: [bottom, level3]}   # `from` names the inputs of a layer or a block
    - up: {name: up2, from: [up3, level2]}
    - up: {name: up1, from: [up2, level1]}
    - conv2d: {out_channels: $classes, kernel_size: 1}

blocks:
  double_conv:
    params: [channels]
    layers:
      - sequential:
          repeat: 2
          layers:
            - conv2d: {out_channels: $channels, kernel_size: 3, padding: 1, bias: false}
            - batch_norm: {activation: relu}
  down:
    params: [channels]
    layers:
      - max_pool2d: 2
      - double_conv: $channels
  up:
    inputs: [below, skip]
    layers:
      - conv_transpose2d: {name: larger, out_channels: $in_channels // 2, kernel_size: 2, stride: 2}
      - concat: {from: [skip, larger]}          # along the channels
      - double_conv: $in_channels // 2
