# yaml-language-server: $schema=../schema/nnspec.schema.json
description: GPT-2, the smallest of its sizes; a model only.
vars: {tokens: 50257, context: 1024, width: 768, depth: 12, heads: 12, dropout: 0.1}

model:
  input: {shape: [$context], tokens: $tokens, padded: false}   # integer ids; id 0 is a real token
  init: {weight: {normal: {std: 0.02}}, bias: zeros}
  layers:
    - embedding: {name: words, embedding_dim: $width, init: {weight: {normal: {std: 0.02}}}}
    - positional_embedding
    - dropout: $dropout
    - decoder: {name: blocks, repeat: $depth}
    - layer_norm
    - linear: {name: head, tie: words, bias: false}            # shares the embedding's weight

blocks:
  decoder:
    layers:
      - residual:
          name: attention
          layers:
            - layer_norm
            - multihead_attention: {num_heads: $heads, causal: true, dropout: $dropout}   # sees no later step
            - dropout: $dropout
      - residual:
          name: mlp
          layers:
            - layer_norm
            - linear: {out_features: $width * 4, activation: {gelu: tanh}}
            - linear: $width
            - dropout: $dropout
