# Does a pre-trained decoder help with long human captions of real recordings? The features are AudioSet's own.
#   python run_all.py musiccaps --data DIR --download --out mine      fetches the captions and the features (over 2 GB)
# docs/studies.md says how the settings and the number of seeds were chosen.
title: A pre-trained decoder on MusicCaps
note: >-
  Hearing the right clip adds little here, so this is a weak test. On the validation clips the pre-trained decoder is
  ahead.
seeds: [0, 1, 2, 3, 4, 5]
tune_seeds: [100, 101]
threads: 1

audio:
  data: {layout: musiccaps, folder: musiccaps, held_out: 0.15, redistribute: false}
  features: {standardise: true}
  models:
    bert_tiny: {dropout: 0.1}
  train:
    schedule: one_cycle
    lr: 3e-3
    batch_items: 16
    validations: 1
    vocabulary: all
    trim_pieces: true
    forbid_unknown: true
    max_words: 95
    max_length: 96
    consensus_samples: 8
  evaluate: {metrics: [BLEU-4, ROUGE-L, CIDEr], both_decodings: true}
  tune: {train.updates: [500, 1000, 2000, 4000]}
  arms:
    pretrained:
    random: {pretrained: false}
    # Hears another clip, so it shows what the text alone gives. It trains for as long as `pretrained` chose to.
    shuffled: {train: {shuffle_inputs: true}, tune: {train.updates: [2000]}, seeds: [0]}
  claims:
    1: {says: Pre-trained BERT_tiny beats a random one, arm: pretrained, over: random, margin: 2.5, paper: {difference: 0.9, baseline: 62.2, error: 2.5}}
