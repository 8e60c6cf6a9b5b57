# The audio paper's main claim on AudioCaps, with enough seeds, in an estimated 24 hours on one GPU.
#   python run_all.py weekend_audio --data DIR --download --dry-run      checks that estimate on your own GPU
# We have not run it. docs/full-scale.md explains the choices.
title: Does a pre-trained BERT_base decoder help on AudioCaps?
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]
device: cuda

audio:
  data: {layout: audiocaps, folder: audiocaps, redistribute: false}
  model: bert_base  # the decoder that gained most from pre-training in the paper
  features: {weights: official, seconds: 10, pad: true}
  train: {select_on: SPIDEr, beams: [1, 2, 3, 4, 5], max_words: 49, vocabulary: all}
  arms:
    bert_base:
    bert_base_random: {pretrained: false}
  claims:
    1: {says: Pre-trained BERT_base beats a random one, arm: bert_base, over: bert_base_random, paper: {difference: 2.4, baseline: 61.0, error: 2.8}, margin: 2.5}
