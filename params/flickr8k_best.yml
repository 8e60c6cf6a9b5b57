# The best captioner for Flickr8k that one core trains in a quarter of an hour. Its first seed ships with bertcap.
#   python run_all.py flickr8k_best --data DIR --out mine      DIR/flickr8k holds the publisher's files (docs/data.md)
title: Our best small captioner for Flickr8k
note: >-
  These test photos have been scored before, by an earlier study of this name and by the other studies of Flickr8k.
  Consensus decoding aims at CIDEr, so a score above that of a held-out human caption does not mean better captions than people's.
seeds: [0, 1, 2]
tune_seeds: [100, 101]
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
    aoanet: {width: 192, heads: 4, encoder_layers: 1}
  train:
    schedule: averaged
    updates: 4000
    batch_items: 32
    weight_decay: 0.3
    decoupled_decay: true
    hide_words: 0.1
    feature_noise: 0.7
    label_smoothing: 0
    sampling_increase: 0
    scst_epochs: 0
    max_words: 19
    beams: [3]
    beam_style: frozen
    decode: consensus
    consensus_temperature: 1.0
  evaluate: {metrics: [BLEU-4, METEOR, ROUGE-L, CIDEr, SBERT], both_decodings: true}
  tune: {train.lr: [2e-3, 4e-3], model.dropout: [0.05, 0.2]}
  sweep:  # the search validates with fewer samples, which is eight times as quick
    - {train.consensus_samples: 32, train.consensus_top_k: 20, tune: {train.validations: 6}}
    - train.consensus_samples: 256
      train.consensus_top_k: 8
      tune: {train.updates: 7000, train.validations: 2}  # every trial was still improving at 4,000
      tuned_at: {train.consensus_samples: 32}
  arms:
    aoanet: {at: {train.consensus_samples: 256}}
