# Does BERT help on your sounds? Copy this file, change the lines under `data`, and run
#   python run_all.py my_study.yml --data DIR --dry-run      checks your files, and estimates the time
#   python run_all.py my_study.yml --data DIR
# docs/own-data.md walks through it, and docs/parameters.md lists every setting. For photos, copy my_data.yml.
title: BERT on my sounds
seeds: [0, 1, 2, 3, 4]  # three are the fewest that give a verdict; the dry run says if yours are too few
threads: 1              # for each run, so that several run at once
cpu_precision: bf16

audio:
  data:
    layout: table
    folder: my_data          # under --data; the sounds may be in folders inside it
    captions: captions.csv   # in that folder: a file-name column, caption columns, and perhaps a split column
    held_out: 0.2            # without a split column: this share for validation, and as much again for the test
    redistribute: true       # false keeps your sounds and captions out of the report and the published notebooks
  # The audio paper's encoder, which is downloaded once.
  # Where Zenodo is out of reach: {backbone: openai/whisper-tiny, standardise: true}
  features: {weights: official, frozen: true, standardise: true}
  train:
    schedule: averaged       # each run keeps its best validation, and stops when that no longer improves
    updates: 3000            # the most. Raise it if the report names runs that were still improving
    weight_decay: 0.3
    decoupled_decay: true
    hide_words: 0.1
    trim_pieces: true
    decode: consensus
    consensus_samples: 16
    consensus_draws: 4       # each test item is captioned four times, which halves the luck in its score
    consensus_beams: false   # true scores a little higher, with more of that luck
  evaluate: {metrics: [BLEU-4, METEOR, ROUGE-L, CIDEr, SBERT]}
  # Each variant tries these rates, and keeps its best. Add one if the report shows that the best is at the edge.
  tune: {train.lr: [5e-4, 1e-3, 2e-3]}
  augment: {model: distilbert-base-uncased, int8: true, fresh: true, p: 0.15}
  arms:
    pretrained:
    random_start: {pretrained: false}
    bert_words: {augment: {method: bert}}
    random_words: {augment: {method: random}}  # the control: if this does as well, the gain is not from BERT
    lookup: {model: neighbours}                # the floor: captions of the nearest training sounds, without training
  claims:  # write them down before you see any scores. The margin is the smallest gain that would matter to you
    1: {says: A pre-trained decoder beats a random one, arm: pretrained, over: random_start, margin: 5}
    2: {says: BERT augmentation beats no augmentation, arm: bert_words, over: pretrained, margin: 5}
    3: {says: BERT's words beat random words, arm: bert_words, over: random_words, margin: 5}
