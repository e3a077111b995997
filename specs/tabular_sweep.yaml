# yaml-language-server: $schema=../schema/nnspec.schema.json
description: A network for a table, with a search over its size and its training. Try `nnspec sweep`.
vars: {width: 64, depth: 2}

data:
  source: breast_cancer            # or {table: {path: customers.csv, target: churned}}
  split: {validation: 0.2}         # these rows choose the winner; only the winner sees the test rows

model:
  layers:
    - linear: {out_features: $width, activation: relu, repeat: $depth}
    - linear: $outputs

train:
  epochs: 20
  optimizer: {adamw: 3e-3}

sweep:
  trials: 24
  space:                           # any path that `--set` takes
    vars.width: [16, 64, 256]
    vars.depth: {min: 1, max: 3}
    train.optimizer.lr: {min: 1e-4, max: 1e-1, log: true}
