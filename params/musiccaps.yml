# Does a pre-trained decoder help with long human captions of real recordings? The features are AudioSet's own.
#   python run_all.py musiccaps --data DIR --download --out mine      fetches the captions and the features (over 2 GB)
# docs/studies.md says how the settings and the number of seeds were chosen.
title: A pre-trained decoder on MusicCaps
note: >-
  The clips are split at random, since MusicCaps' own test clips have another mix of writers than its training clips. About
  half of these test clips have been scored before, by an earlier study of this name. The claim, its margin and the
  number of seeds were fixed before any test score of this study. Neither decoder beats a lookup without training, so
  the result speaks only of weak captioners.
seeds: [0, 1, 2, 3, 4, 5, 6, 7]
tune_seeds: [100, 101]
threads: 1
cpu_precision: bf16

audio:
  # A fifth of the clips are for the test. Of another fifth, 400 are for validation, which is slow on captions this long.
  data: {layout: musiccaps, folder: musiccaps, resplit: true, held_out: 0.2, items: [3313, 400, 1104], redistribute: false}
  features: {standardise: true}
  train:
    schedule: averaged
    validations: 10
    batch_items: 16
    weight_decay: 0.3
    decoupled_decay: true
    trim_pieces: true
    min_count: 5
    max_words: 95
    max_length: 96
    decode: consensus
    consensus_samples: 8
    consensus_draws: 4
    consensus_beams: false
  evaluate: {metrics: [BLEU-4, ROUGE-L, CIDEr, SBERT], both_decodings: true}
  tune: {train.lr: [6e-4, 1.25e-3, 2.5e-3], model.dropout: [0, 0.1]}
  sweep:  # most trials were still improving at their cap, so the runs may go twice as far
    - {train.updates: 4000}
    - {train.updates: 8000, tuned_at: {train.updates: 4000}}
  arms:
    pretrained: {at: &runs {train.updates: 8000}}
    random: {pretrained: false, at: *runs}
    # The control hears another clip. It takes the settings that `pretrained` chose.
    shuffled: {train: {shuffle_inputs: true}, tune: {train.lr: 2.5e-3, model.dropout: 0}, seeds: [0, 1, 2], at: *runs}
    lookup: {model: neighbours, at: *runs}
  claims:
    1:
      says: Pre-trained BERT_tiny beats a random one
      arm: pretrained
      over: random
      margin: 2
      paper: {difference: 0.9, baseline: 62.2, error: 2.5}
    2: {says: Hearing the right clip beats hearing another, arm: pretrained, over: shuffled, primary: false}
    3: {says: Pre-trained BERT_tiny beats a lookup, arm: pretrained, over: lookup, primary: false}
    4: {says: A random BERT_tiny beats a lookup, arm: random, over: lookup, primary: false}
