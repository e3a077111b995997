# yaml-language-server: $schema=../schema/nnspec.schema.json
description: A small vision transformer for CIFAR-10.
vars: {patch: 4, width: 128, depth: 6, heads: 4}

data:
  source: cifar10
  augment:
    - random_crop: {padding: 4}
    - horizontal_flip

model:
  layers:
    - conv2d: {name: patches, out_channels: $width, kernel_size: $patch, stride: $patch}
    - flatten: 2                   # [width, 8, 8] becomes [width, 64]
    - transpose                    # a sequence is [time, features]
    - class_token                  # a learned step in front, which gathers what the others saw
    - positional_embedding
    - transformer_encoder_layer:
        {name: encoder, repeat: $depth, nhead: $heads, dim_feedforward: $width * 2, activation: gelu, norm_first: true}
    - select: 0                    # the class token
    - layer_norm
    - linear: $outputs

train:
  epochs: 30
  batch_size: 128
  loss: {cross_entropy: {label_smoothing: 0.1}}
  optimizer: {adamw: {lr: 1e-3, weight_decay: 0.05}}
  schedule: cosine
  warmup: 2
