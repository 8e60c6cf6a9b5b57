# When do a pre-trained decoder and BERT's words help on AudioCaps? AudioSet's labels stand in for the audio.
#   python run_all.py audiocaps_labels --data DIR --download --out mine      fetches the captions and the labels
# docs/studies.md says how the settings and the number of seeds were chosen.
title: BERT on AudioCaps' captions, with labels in place of audio
note: >-
  The captions, the splits and the test clips are the audio paper's. The encoder is not: the models read each clip's
  AudioSet labels, which the people who wrote the captions were shown as hints. Before these claims were fixed, we had
  seen the test scores of fair_example, a three-seed trial of the two augmentation claims with shorter training. The
  test scores for 2,000 clips existed before the search at 10,000 had ended. A third size, all 49,838 clips, was planned
  and then dropped for its cost, before any run of that size. Checks made afterwards limit what it shows. The pre-trained
  decoder is behind on the test clips but ahead on the validation clips, and both starts shared one learning rate, so no
  loss from pre-training is shown. 41% of DistilBERT's replacements reached the decoder as the unknown token, and none of
  the random words did.
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]
tune_seeds: [100, 101]
threads: 1

audio:
  data: {layout: audiocaps_labels, folder: audiocaps, redistribute: false}
  models:
    bert_tiny: {dropout: 0.1}
  augment: {model: distilbert-base-uncased, int8: true, fresh: true, p: 0.15}
  train:
    schedule: one_cycle
    lr: 7e-4
    validations: 1
    vocabulary: human
    trim_pieces: true
    forbid_unknown: true
    max_words: 24
    max_length: 25
    decode: consensus
    consensus_samples: 16
  evaluate: {metrics: [BLEU-4, ROUGE-L, CIDEr], both_decodings: true}
  sweep:
    - {train.keep_items: 2000, tune: {train.updates: [800, 1600, 3200, 6400]}}
    - {train.keep_items: 10000, tune: {train.updates: [2400, 4800, 9600, 19200]}}
  arms:
    pretrained:
    random: {pretrained: false}
    bert_words: {augment: {method: bert}, at: {train.keep_items: 2000}}
    random_words: {augment: {method: random}, at: {train.keep_items: 2000}}
  claims:
    1: {says: Pre-trained BERT_tiny beats a random one, arm: pretrained, over: random, margin: 2.5, paper: {difference: 0.9, baseline: 62.2, error: 2.5}}
    2: {says: BERT augmentation beats no augmentation, arm: bert_words, over: pretrained, margin: 2.5}
    3: {says: BERT's words beat random words, arm: bert_words, over: random_words, margin: 2.5}
    4: {says: Random words beat no augmentation, arm: random_words, over: pretrained, primary: false}
