# yaml-language-server: $schema=../schema/nnspec.schema.json
description: One linear unit finds the line through noisy points.

data:
  source:
    make_regression: {n_samples: 100, n_features: 1, bias: 2, noise: 10, random_state: 22}
  split: {validation: 0, test: 0}  # train on all of the points
  normalize: none                  # so that the weight is the slope, and the bias the intercept

model:
  layers:
    - linear: 1

train:
  epochs: 100
  batch_size: 8
  loss: mse
  optimizer: {sgd: 0.01}
