# Why did flickr8k's M2 lose 2.5 points with BERT's copies? Its two main variants again, without two suspects.
#   python run_all.py flickr8k_m2 --data DIR --out mine      DIR/flickr8k holds the publisher's files (docs/data.md)
title: M2 on Flickr8k again, with human references and one vocabulary
note: >-
  This study was planned after flickr8k had shown that its augmented M2 falls behind in self-critical training. It keeps
  that study's model, schedule, copies and seeds, and changes two things. Words are counted on the human captions alone,
  so both variants have one vocabulary, and the self-critical reward takes only human captions as references. As in the
  paper, the copies still double the number of updates. In flickr8k that alone cost more than BERT's copies did, so
  this study does not rule out the paper's gain.
seeds: [0, 1, 2, 3, 4, 5, 6, 7]
threads: 1
cpu_precision: bf16

image:
  data:
    layout: flickr8k
    folder: flickr8k
    redistribute: false
    note: The recorded runs used a copy whose photos were squashed to 224 × 224 beforehand.
  features: {backbone: google/siglip-base-patch16-224, pixels: 224, grid: 3}
  train:
    epochs: 8
    patience: null
    schedule: one_cycle
    batch_items: 10
    scst_epochs: 1
    scst_lr: 5e-5
    beams: [3]
    max_words: 16
    max_regions: 50
    forbid_unknown: true
    vocabulary: human
    copies_add_updates: true
    scst_references: human
  evaluate: {metrics: [BLEU-4, ROUGE-L, CIDEr]}
  models:
    m2: {width: 128, heads: 4, encoder_layers: 2, decoder_layers: 1, memory_slots: 16, positions: random, dropout: 0.05, train: {lr: 1.5e-3}}
  arms:
    none:
    bert: {augment: {method: bert, d: 2, p: 0.1}}
  claims:
    1: {says: BERT augmentation beats no augmentation, arm: bert, over: none, margin: 1.5, paper: {difference: 2.7, baseline: 126.1}}
