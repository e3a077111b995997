# yaml-language-server: $schema=../schema/nnspec.schema.json
description: An LSTM that labels short texts. Give it a table with a label and a text in each row.

data:
  source:
    table:
      path: sms.tsv                # your file: --set data.source.path=FILE
      target: 0                    # a column's name, or its position from 0
      inputs:
        words: {text: 1, length: 48}   # cut or padded to 48 words; padding never changes a result

model:
  layers:
    - embedding: {embedding_dim: 64, init: {weight: {normal: {std: 0.1}}}}
    - dropout: 0.2
    - lstm: 64                     # [48, 64]: the state after each word
    - global_max_pool              # the strongest evidence anywhere in the text
    - dropout: 0.2
    - linear: $outputs

train:
  epochs: 5
  batch_size: 32
  optimizer: {adamw: 5e-3}
  schedule: one_cycle
  metrics: [f1]                    # accuracy alone flatters a model when one class is rare
