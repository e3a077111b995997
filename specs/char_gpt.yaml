# yaml-language-server: $schema=../schema/nnspec.schema.json
description: A small GPT that learns a text letter by letter. Give it a megabyte or so of plain text.
vars: {width: 96, depth: 3}

# Afterwards: nnspec predict runs/char_gpt-001 --prompt "ROMEO:"

data:
  source:
    text:
      path: tiny_shakespeare.txt   # your file: --set data.source.path=FILE
      context: 64                  # how many letters the model sees
  split: {validation: 0.05, test: 0.05}   # from the end of the text

model:
  layers:
    - embedding: {embedding_dim: $width, init: {weight: {normal: {std: 0.02}}}}
    - positional_embedding
    - transformer_encoder_layer:
        name: blocks
        repeat: $depth
        nhead: 4
        dim_feedforward: $width * 4
        dropout: 0
        activation: gelu
        norm_first: true
        causal: true               # without it, `check` objects: a step would see its own answer
    - layer_norm
    - linear: $outputs             # at each step, a score for each letter

train:
  epochs: 4
  batch_size: 32
  optimizer: {adamw: {lr: 5e-3, betas: [0.9, 0.99]}}
  schedule: {one_cycle: {pct_start: 0.1}}
  clip_grad_norm: 1
