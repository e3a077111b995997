# yaml-language-server: $schema=../schema/nnspec.schema.json
description: Logistic regression on MNIST, the simplest classifier there is.

data:
  source: mnist
  split: {validation: 0}           # train on all 60,000 images; MNIST brings its own test part
  normalize: none                  # pixels stay in 0..1

model:
  layers:
    - flatten                      # [1, 28, 28] becomes [784]
    - linear: $outputs             # a score for each digit; the loss applies the softmax

train:
  epochs: 2
  batch_size: 64
  optimizer: {sgd: 0.5}
