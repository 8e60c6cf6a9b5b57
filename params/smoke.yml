# Every notebook on the real code path, with models too small to learn much. The tests run it.
#   python run_all.py smoke        about a minute on 2 cores
title: Smoke test
note: These models are too small, and train too briefly, for their scores to mean anything.
threads: 1

image:
  data: {layout: scenes, items: [24, 6, 6]}
  features: {pixels: 56, grid: 2}
  models:
    m2: {width: 32, heads: 2, encoder_layers: 2, decoder_layers: 1, memory_slots: 4}
  augment: {model: google/bert_uncased_L-2_H-128_A-2}
  train: {epochs: 8, schedule: one_cycle, lr: 1e-2, batch_items: 4, scst_epochs: 1, scst_lr: 1e-4, min_count: 2, beams: [2]}
  evaluate: &without_java
    metrics: [BLEU-1, BLEU-2, BLEU-3, BLEU-4, ROUGE-L, CIDEr]
  arms:
    none:
    bert: {augment: {method: bert}}
  claims:
    1: {says: BERT augmentation beats no augmentation, arm: bert, over: none}
    2: {says: Augmentation speeds up training per update, arm: bert, over: none, measure: validation_by_updates}

audio:
  data: {layout: soundscapes, items: [24, 4, 4], seconds: 2}
  features: {channels: 4, tagging_epochs: 2}
  train: {epochs: 2, warmup_epochs: 0, lr: 3e-3, batch_items: 8, max_length: 12, beams: [1, 2]}
  evaluate: *without_java
  arms:
    bert_tiny:
