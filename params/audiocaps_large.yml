# Do the audio paper's large decoders gain from pre-training, and do they beat BERT_tiny? Labels stand in for the audio.
#   python run_all.py audiocaps_large --data DIR --download --out mine      fetches the captions and the labels
# docs/studies.md says how the settings and the number of seeds were chosen.
title: Large decoders on 500 of AudioCaps' captions, with labels in place of audio
note: >-
  The captions and the test clips are the audio paper's, but each run trains on only 500 of its 49,838 clips. The models
  read each clip's AudioSet labels, which the people who wrote the captions were shown as hints. The claims were fixed
  after the test scores of esc10 were known, and those of an earlier audiocaps_labels at 2,000 clips and for one seed at 10,000.
  Checks made afterwards limit what it shows. RoBERTa_base's loss rests on five lucky seeds of BERT_tiny, and is not
  clear against all 16. On validation, every model here is below a lookup of the nearest training captions.
seeds: [0, 1, 2, 3, 4]
threads: 1
cpu_precision: bf16

audio:
  data: {layout: audiocaps_labels, folder: audiocaps, redistribute: false}
  features: {standardise: true}
  models:
    bert_tiny: {dropout: 0.1}
    bert_mini: {dropout: 0.1}
    bert_medium: {dropout: 0.1}
    bert_base: {dropout: 0.1}
    roberta_base: {dropout: 0.1, keep_offset: true}
  train:
    keep_items: 500
    schedule: one_cycle
    batch_items: 16
    validations: 1
    vocabulary: human
    trim_pieces: true
    forbid_unknown: true
    max_words: 24
    max_length: 25
  evaluate: {metrics: [BLEU-4, ROUGE-L, CIDEr]}
  tune: {train.updates: [250, 500, 1000, 2000]}
  arms:
    bert_base: {model: bert_base, train: {lr: 1.5e-4}, tune: &shorter {train.updates: [125, 250, 500, 1000]}}
    bert_base_random: {model: bert_base, pretrained: false, train: {lr: 2e-4}}
    roberta_base: {model: roberta_base, train: {lr: 1.5e-4}, tune: *shorter}
    roberta_base_random: {model: roberta_base, pretrained: false, train: {lr: 2e-4}}
    bert_tiny: {train: {lr: 1e-3}, seeds: &more [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]}
    bert_tiny_random: {pretrained: false, train: {lr: 2e-3}, seeds: *more}
    bert_mini: {model: bert_mini, train: {lr: 5e-4}, tune: *shorter, optional: true}
    bert_medium: {model: bert_medium, train: {lr: 2.5e-4}, tune: *shorter, optional: true}
  claims:
    1: {says: Pre-trained BERT_base beats a random one, arm: bert_base, over: bert_base_random, margin: 2.5, paper: {difference: 2.4, baseline: 61.0, error: 2.8}}
    2:
      says: Pre-trained RoBERTa_base beats a random one
      arm: roberta_base
      over: roberta_base_random
      margin: 2.5
      paper: {difference: 1.7, baseline: 62.0, error: 3.4}
    3: {says: Pre-trained BERT_tiny beats a random one, arm: bert_tiny, over: bert_tiny_random, margin: 2.5, paper: {difference: 0.9, baseline: 62.2, error: 2.5}}
    4: {says: BERT_base beats BERT_tiny, arm: bert_base, over: bert_tiny, margin: 2.5, paper: {difference: 0.3, baseline: 63.1, error: 2.7}}
    5: {says: RoBERTa_base beats BERT_tiny, arm: roberta_base, over: bert_tiny, margin: 2.5, paper: {difference: 0.6, baseline: 63.1, error: 3.3}}
