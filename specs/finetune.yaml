# yaml-language-server: $schema=../schema/nnspec.schema.json
description: A new last layer on a pretrained ResNet. It needs timm, and downloads 47 MB of weights.

data:
  source: cifar10                  # for your own photos: --set data.source="{image_folder: photos}"
  limit: 5000                      # a pretrained network needs few examples
  split: {validation: 0.02}
  transform:
    - resize: [96, 96]             # nearer to the size that it was trained on
  augment:
    - horizontal_flip

model:
  layers:
    - pretrained: timm/resnet18.a1_in1k   # or torchvision's `resnet18`; each brings its own normalisation
      name: backbone
      freeze: true                 # remove this to train all of it, at a lower rate in `train.groups`
    - linear: {name: head, out_features: $outputs}

train:
  epochs: 5
  optimizer: {adamw: 1e-2}
  schedule: one_cycle
