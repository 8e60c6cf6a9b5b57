# Does BERT augmentation help on your photos? Copy this file, change the lines under `data`, and run
#   python run_all.py my_study.yml --data DIR --dry-run      checks your files, and estimates the time
#   python run_all.py my_study.yml --data DIR
# docs/own-data.md walks through it, and docs/parameters.md lists every setting. For sounds, copy my_sounds.yml.
title: BERT augmentation on my photos
seeds: [0, 1, 2, 3, 4]  # three are the fewest that give a verdict; the dry run says if yours are too few
threads: 1              # for each run, so that several run at once
cpu_precision: bf16

image:
  data:
    layout: table
    folder: my_data          # under --data; the photos may be in folders inside it
    captions: captions.csv   # in that folder: a file-name column, caption columns, and perhaps a split column
    held_out: 0.2            # without a split column: this share for validation, and as much again for the test
    redistribute: true       # false keeps your photos and captions out of the report and the published notebooks
  # These are the features and the model of flickr8k-photos, the captioner that ships with bertcap.
  features: {backbone: google/siglip-base-patch16-224, pixels: 224, grid: 3, standardise: true}
  model: aoanet
  models:
    aoanet: {width: 192, heads: 4, encoder_layers: 1, dropout: 0.1}
  train:
    init: flickr8k-photos    # it knows English already. Its data is for non-commercial research; null starts afresh
    schedule: averaged       # each run keeps its best validation, and stops when that no longer improves
    updates: 2000            # the most. Raise it if the report names runs that were still improving
    weight_decay: 0.1
    decoupled_decay: true
    hide_words: 0.1
    feature_noise: 0.7
    label_smoothing: 0
    sampling_increase: 0
    scst_epochs: 0
    min_count: 2
    beams: [3]
    beam_style: frozen
    decode: consensus
    consensus_samples: 16
    consensus_draws: 4       # each test item is captioned four times, which halves the luck in its score
    consensus_beams: false   # true scores a little higher, with more of that luck
  evaluate: {metrics: [BLEU-4, METEOR, ROUGE-L, CIDEr, SBERT]}
  # Each variant tries these rates, and keeps its best. Add one if the report shows that the best is at the edge.
  tune: {train.lr: [3e-4, 1e-3, 3e-3]}
  augment: {model: distilbert-base-uncased, int8: true, fresh: true, p: 0.15}
  arms:
    none:
    bert: {augment: {method: bert}}
    random_words: {augment: {method: random}}  # the control: if this does as well, the gain is not from BERT
    lookup: {model: neighbours}                # the floor: captions of the nearest training photos, without training
  claims:  # write them down before you see any scores. The margin is the smallest gain that would matter to you
    1: {says: BERT augmentation beats no augmentation, arm: bert, over: none, margin: 5}
    2: {says: BERT's words beat random words, arm: bert, over: random_words, margin: 5}
