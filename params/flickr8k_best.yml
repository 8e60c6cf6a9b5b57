# The best captioner for Flickr8k that a CPU trains in minutes. Its first seed ships with bertcap.
#   python run_all.py flickr8k_best --data DIR --out mine      DIR/flickr8k holds the publisher's files (docs/data.md)
title: Our best small captioner for Flickr8k
seeds: [0, 1, 2]
threads: 1
cpu_precision: bf16

image:
  data:
    layout: flickr8k
    folder: flickr8k
    redistribute: false
    note: The recorded runs used a copy whose photos were squashed to 224 × 224 beforehand.
  features: {backbone: google/siglip-base-patch16-224, pixels: 224, grid: 3, standardise: true}
  model: aoanet
  models:
    aoanet: {width: 192, heads: 4, encoder_layers: 1, dropout: 0.1}
  train:
    schedule: one_cycle
    lr: 3e-3
    validations: 1
    weight_decay: 0.1
    decoupled_decay: true
    hide_words: 0.1
    feature_noise: 0.7
    label_smoothing: 0
    sampling_increase: 0
    scst_epochs: 0
    vocabulary: all
    max_words: 19
    beams: [3]
    beam_style: frozen
    decode: consensus
    consensus_samples: 64
  evaluate: {metrics: [BLEU-4, METEOR, ROUGE-L, CIDEr], both_decodings: true}
  tune: {train.updates: [4000, 7000]}
  arms:
    aoanet:
