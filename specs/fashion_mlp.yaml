# yaml-language-server: $schema=../schema/nnspec.schema.json
description: One hidden layer on Fashion-MNIST.

data:
  source: fashion_mnist
  split: {validation: 0}           # train on all 60,000 images
  normalize: none                  # pixels stay in 0..1

model:
  init: {weight: {normal: {std: 0.01}}, bias: zeros}   # for every linear layer below
  layers:
    - flatten
    - linear: 256
    - relu                         # without it, two linear layers compute no more than one
    - linear: $outputs

train:
  epochs: 10
  batch_size: 256
  optimizer: {sgd: 0.1}
