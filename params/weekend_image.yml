# The image paper's main claim on COCO, with its control and enough seeds, in an estimated 24 hours on one GPU.
#   python run_all.py weekend_image --data DIR --download --dry-run      checks that estimate on your own GPU
# We have not run it. docs/full-scale.md explains the choices.
title: Does BERT augmentation help M2 on COCO?
note: >-
  M2 has the paper's size and epochs, but five times its batch, with the warm-up and the self-critical rate scaled to
  that. Every arm shares these settings, and they were not tuned.
seeds: [0, 1, 2, 3, 4]
device: cuda

image:
  data: {layout: coco, folder: coco, redistribute: false}
  features: {regions: auto, backbone: microsoft/resnet-50, pixels: 448, grid: 7, half: true}
  train:
    epochs: 12
    scst_epochs: 7
    patience: null
    beams: [5]
    max_words: 16
    vocabulary: all           # these two are the paper's recipe
    copies_add_updates: true
    max_regions: 50
    batch_items: 50  # the paper's 10 leave most of a current GPU idle
    scst_batch_items: 50
    warmup_updates: 2000
    scst_lr: 1e-5
  arms:
    none:
    bert: {augment: {method: bert, d: 2, p: 0.1}}
    repeated: {augment: {method: repeat, d: 2}}  # as many updates as bert, without new words
  claims:
    1: {says: BERT augmentation beats no augmentation, arm: bert, over: none, paper: {difference: 2.7, baseline: 126.1}, margin: 2}
    2: {says: BERT augmentation beats repeating the captions unchanged, arm: bert, over: repeated, margin: 2}
