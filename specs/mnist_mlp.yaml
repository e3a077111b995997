# yaml-language-server: $schema=../schema/nnspec.schema.json
description: Two hidden layers on MNIST, with weights that start at the right scale.

# To see the same network stall, add `- relu` at the end and pass --set model.init.weight=normal.

data:
  source: mnist
  split: {validation: 0}           # train on all 60,000 images
  normalize: {mean: [0.1307], std: [0.3081]}   # what `auto` would find

model:
  init: {weight: kaiming_normal, bias: zeros}  # keeps the signal's size through each ReLU
  layers:
    - flatten
    - linear: {out_features: 200, activation: relu, repeat: 2}
    - linear: $outputs

train:
  epochs: 10
  batch_size: 200
  optimizer: {sgd: 0.01}
