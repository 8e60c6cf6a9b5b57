# What are BERT's weights and BERT's words worth on AudioCaps, from 500 clips to all of them? Labels stand in for the audio.
#   python run_all.py audiocaps_labels --data DIR --download --out mine      fetches the captions and the labels
# docs/studies.md says how the settings and the numbers of seeds were chosen, and which runs are missing.
title: BERT on AudioCaps' captions, with labels in place of audio
note: >-
  The captions, the splits and the test clips are the audio paper's. The encoder is not: the models read each clip's
  AudioSet labels, which the people who wrote the captions were shown as hints. These test clips have been scored before,
  by an earlier study of this name and by fair_example. The claims, their margins and the numbers of seeds were fixed before any
  test score of this study, apart from the estimates 7 and 8. On all clips, the search and five more seeds were added after the test scores
  at the smaller amounts were known, and before we had seen any at that amount. No decoder beats a lookup without training in test CIDEr.
seeds: &twelve [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]
tune_seeds: [100, 101]
threads: 1
cpu_precision: bf16

audio:
  data: {layout: audiocaps_labels, folder: audiocaps, redistribute: false}
  features: {standardise: true}
  augment: {model: bert-base-uncased, int8: true, fresh: true}
  train:
    schedule: averaged
    batch_items: 128
    weight_decay: 0.3  # no words are hidden, or the baseline would be the random words under another name
    decoupled_decay: true
    trim_pieces: true
    min_count: 5
    max_words: 24
    max_length: 25
    decode: consensus
    consensus_samples: 16
    consensus_draws: 4
    consensus_beams: false
  evaluate: {metrics: [BLEU-4, ROUGE-L, CIDEr, SBERT], both_decodings: true}
  tune: {train.lr: [1.25e-3, 2.5e-3, 5e-3], model.dropout: [0.1, 0.3], augment.p: [0.1, 0.3]}
  sweep:  # each point has its own cap on the updates
    - {train.keep_items: 500, tune: {train.updates: 1000}, tuned_at: {train.keep_items: 2000}}
    - {train.keep_items: 2000, tune: {train.updates: 2400}}
    - train.keep_items: 10000
      # More data suits lower rates, and needs less dropout.
      tune: {train.updates: 8000, train.lr: [3e-4, 6e-4, 1.25e-3, 2.5e-3], model.dropout: [0.1, 0.2]}
    - train.keep_items: null
      # Changed afterwards: the settings for 10,000 clips held the models back here. The cap is about the paper's 30 epochs,
      # and with a fifth of the weight decay, an epoch shrinks the weights as much as it does at 10,000.
      tune: {train.updates: 12000, train.weight_decay: 0.06, train.lr: [6e-4, 1.25e-3], model.dropout: [0, 0.1], augment.p: 0.1}
      seeds: &more [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]  # this search asked for 16 or more
  arms:
    pretrained: {seeds: *more}  # for claim 2
    random: {pretrained: false}
    bert_words: {augment: {method: bert}, seeds: *more, at: &two [{train.keep_items: 2000}, {train.keep_items: null}]}
    random_words: {augment: {method: random}, at: *two}
    lookup: {model: neighbours, seeds: *twelve}
    matched:  # the rate and the dropout that random and bert_words chose; it explains their verdicts, and changes none
      label: BERT_tiny, dropout 0.1 (added afterwards)
      tune: {train.lr: 2.5e-3, model.dropout: 0.1}
      at: {train.keep_items: 2000}
  claims:
    1:
      says: Pre-trained BERT_tiny beats a random one
      arm: pretrained
      over: random
      margin: 2
      paper: {difference: 0.9, baseline: 62.2, error: 2.5}
    2: {says: BERT augmentation beats no augmentation, arm: bert_words, over: pretrained, margin: 2}
    3: {says: BERT's words beat random words, arm: bert_words, over: random_words, margin: 2}
    4: {says: Random words beat no augmentation, arm: random_words, over: pretrained, primary: false}
    5: {says: Pre-trained BERT_tiny beats a lookup, arm: pretrained, over: lookup, primary: false}
    6: {says: A random BERT_tiny beats a lookup, arm: random, over: lookup, primary: false}
    7: {says: "Added afterwards: with equal dropout, pre-trained beats random", arm: matched, over: random, primary: false}
    8: {says: "Added afterwards: with equal dropout, BERT's words beat none", arm: bert_words, over: matched, primary: false}
