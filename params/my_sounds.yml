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
  models:
    bert_tiny: {dropout: 0.1}
  train:
    schedule: one_cycle
    lr: 1e-3
    batch_items: 16
    validations: 1
    vocabulary: human        # every variant knows the same words
    trim_pieces: true
    forbid_unknown: true
    decode: consensus
  evaluate: {metrics: [BLEU-4, METEOR, ROUGE-L, CIDEr]}
  # Each variant tries all these lengths of training, and keeps its best. They suit a few hundred sounds. Scale them
  # up with your data, and add one if the report says that the best is at the edge.
  tune: {train.updates: [200, 400, 800, 1600]}
  augment: {model: distilbert-base-uncased, int8: true, fresh: true, p: 0.15}
  arms:
    pretrained:
    random_start: {pretrained: false}
    bert_words: {augment: {method: bert}}
    random_words: {augment: {method: random}}  # the control: if this does as well, the gain is not from BERT
  claims:  # write them down before you see any scores. The margin is the smallest gain that would matter to you
    1: {says: A pre-trained decoder beats a random one, arm: pretrained, over: random_start, margin: 5}
    2: {says: BERT augmentation beats no augmentation, arm: bert_words, over: pretrained, margin: 5}
    3: {says: BERT's words beat random words, arm: bert_words, over: random_words, margin: 5}
