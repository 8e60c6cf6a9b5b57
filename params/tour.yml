# Small captioners to try side by side in the tour: set its `results` to "../results/tour".
#   python run_all.py tour         about 3 minutes on 2 cores
title: The tour's models
note: Generated data and one seed. This shows how the methods work, not whether they help.
threads: 1

image:
  data: {layout: scenes, items: [400, 40, 40]}
  features: {backbone: microsoft/resnet-50, pixels: 128, grid: 4}
  models:
    m2: {width: 64, heads: 4, encoder_layers: 2, decoder_layers: 1, memory_slots: 8}
  augment: {model: distilbert-base-uncased}
  train: {epochs: 12, schedule: one_cycle, lr: 4e-3, scst_epochs: 1, scst_lr: 2e-4, beams: [3]}
  evaluate: &without_java
    metrics: [BLEU-1, BLEU-2, BLEU-3, BLEU-4, ROUGE-L, CIDEr]
  arms:
    none:
    bert: {augment: {method: bert}}

audio:
  data: {layout: soundscapes, items: [600, 40, 40], seconds: 3}
  features: {channels: 8, frozen: true, tagging_epochs: 6}
  models:
    bert_tiny: {dropout: 0.1}
  train: {epochs: 8, schedule: one_cycle, lr: 1.5e-3, batch_items: 8, max_length: 24, beams: [1, 3]}
  evaluate: *without_java
  arms:
    bert_tiny:
    bert_tiny_random: {pretrained: false}
