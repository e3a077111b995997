# yaml-language-server: $schema=../schema/nnspec.schema.json
description: A network for a table of numbers and categories.

data:
  # For your own table: nnspec new tabular --data FILE --target COLUMN
  source: breast_cancer            # or {table: {path: customers.csv, target: churned}}

model:
  layers:                          # a row comes in as one vector: numbers scaled, categories one-hot
    - linear: {out_features: 128, activation: relu}
    - dropout: 0.1
    - linear: {out_features: 64, activation: relu}
    - linear: $outputs             # one unit for each class, or one for an amount

train:
  epochs: 40
  optimizer: {adamw: 3e-3}
  schedule: one_cycle              # the weights of the best epoch on the validation rows are kept
