# yaml-language-server: $schema=../schema/nnspec.schema.json
description: Forecasts the next value of a series. Give it a table with a row for each time.

data:
  source:
    series:
      path: daily_min_temperatures.csv   # your file: --set data.source.path=FILE
      target: 1                    # a column's name, or its position from 0
      window: 30                   # the model sees 30 rows
      horizon: 1                   # and forecasts the next one; the latest rows are held out

model:
  layers:
    - gru: {hidden_size: 32, output: last}   # reads [time, features], and gives its final state
    - linear: $outputs

train:
  epochs: 20
  optimizer: {adamw: 5e-3}
  schedule: one_cycle
