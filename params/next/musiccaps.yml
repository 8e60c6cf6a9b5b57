# Does a pre-trained decoder help with long human captions of real recordings? The features are AudioSet's own.
#   python run_all.py params/next/musiccaps.yml --data DIR --download --out results/next --only tune --fill-in
# Its search is under way, and no run has been tested. docs/studies.md has the plan.
title: A pre-trained decoder on MusicCaps
note: >-
  The clips are split at random, since MusicCaps' own test clips have another mix of writers than its training clips. About
  half of these test clips have been scored before, by an earlier study of this name. The claim and its margin were fixed
  before any test score of this study. The number of seeds is provisional until the search has ended.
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
    updates: 4000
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
  arms:
    pretrained:
    random: {pretrained: false}
    # The control hears another clip. It will take the settings that `pretrained` chooses.
    shuffled: {train: {shuffle_inputs: true}, tune: {train.lr: 1.25e-3, model.dropout: 0.1}, seeds: [0, 1, 2]}
    lookup: {model: neighbours}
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
