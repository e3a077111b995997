# yaml-language-server: $schema=../schema/nnspec.schema.json
description: A model only, whose layers start in different ways. See it with `nnspec summary`.

model:
  input: [3]                       # with no data, the spec gives the shape; the batch axis is left out
  layers:
    - linear: 3
      init: {weight: xavier_uniform, bias: ones}   # Xavier suits a sigmoid
    - sigmoid
    - linear: 2
      init: {weight: kaiming_normal, bias: ones}   # Kaiming suits a ReLU
    - relu
    - linear: 2                    # torch's own initialisation
    - softmax
