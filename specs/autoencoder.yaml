# yaml-language-server: $schema=../schema/nnspec.schema.json
description: Squeezes digits through eight numbers and draws them again.

data:
  source: digits
  task: reconstruction             # the target is the image itself, with pixels in 0..1
  normalize: none

model:
  layers:
    - flatten
    - linear: {out_features: 128, activation: relu}
    - linear: {name: latent, out_features: 8, activation: tanh}
    - linear: {out_features: 128, activation: relu}
    - linear: $outputs             # one unit for each pixel
    - sigmoid
    - reshape: [1, 8, 8]

train:
  epochs: 60
  optimizer: {adamw: 1e-2}
  schedule: one_cycle
