# A fair comparison in one file: equal updates, a search per arm, a sweep over the amount of data, and margins.
#   python run_all.py fair_example --data DIR --download     fetches the captions and the labels; no audio is needed
title: An example of a fair comparison
note: >-
  This study shows the instrument. Its searches are narrow and its seeds are few, so that it ends soon.
seeds: [0, 1, 2]
threads: 1
cpu_precision: bf16

audio:
  data: {layout: audiocaps_labels, folder: audiocaps, items: [2000, 495, 975], redistribute: false}
  models:
    bert_tiny: {dropout: 0.1}
  augment: {model: distilbert-base-uncased, int8: true, fresh: true, p: 0.15}
  train:
    schedule: one_cycle
    lr: 2e-3
    validations: 1
    vocabulary: human
    trim_pieces: true
    forbid_unknown: true
    max_words: 24
    max_length: 25
    decode: consensus
    consensus_samples: 16
  evaluate: {metrics: [BLEU-4, ROUGE-L, CIDEr], both_decodings: true}
  tune: {train.updates: [200, 400, 800]}
  sweep: {train.keep_items: [500, 2000]}
  arms:
    none:
    bert: {augment: {method: bert}}
    noise: {augment: {method: random}}
  claims:
    1: {says: BERT augmentation beats no augmentation, arm: bert, over: none, margin: 2.5, paper: 2.7}
    2: {says: BERT's words beat random words, arm: bert, over: noise, primary: false}
