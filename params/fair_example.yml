# A fair comparison in one file: averaged runs that find their own length, a rate for each arm, a floor, and margins.
#   python run_all.py fair_example --data DIR --download     fetches the captions and the labels; no audio is needed
title: An example of a fair comparison
note: >-
  This study shows the instrument. Its data is little, its searches are narrow and its seeds are few, so that it ends
  soon.
seeds: [0, 1, 2]
threads: 1
cpu_precision: bf16

audio:
  data: {layout: audiocaps_labels, folder: audiocaps, items: [1000, 495, 975], redistribute: false}
  features: {standardise: true}
  augment: {model: distilbert-base-uncased, int8: true, fresh: true, p: 0.15}
  train:
    schedule: averaged  # each run keeps its best validation, and stops when that no longer improves
    updates: 1600       # the most
    batch_items: 128
    weight_decay: 0.3
    decoupled_decay: true
    hide_words: 0.1
    trim_pieces: true
    max_words: 24
    max_length: 25
    decode: consensus
    consensus_samples: 16
    consensus_draws: 4
    consensus_beams: false
  evaluate: {metrics: [BLEU-4, ROUGE-L, CIDEr, SBERT], both_decodings: true}
  tune: {train.lr: [2.5e-3, 5e-3]}
  arms:
    none:
    random_start: {pretrained: false}
    bert: {augment: {method: bert}}
    noise: {augment: {method: random}}
    lookup: {model: neighbours}
  claims:
    1:
      says: BERT augmentation beats no augmentation
      arm: bert
      over: none
      margin: 2.5
      paper: {difference: 2.7, baseline: 126.1}
    2:
      says: A pre-trained decoder beats a random one
      arm: none
      over: random_start
      margin: 2.5
      paper: {difference: 0.9, baseline: 62.2, error: 2.5}
    3: {says: BERT's words beat random words, arm: bert, over: noise, primary: false}
    4: {says: Training beats looking captions up, arm: none, over: lookup, metric: SBERT, primary: false}
