# Does BERT augmentation help on your data? Copy this file, change the two lines under `data`, and run
#   python run_all.py my_study.yml --data DIR --dry-run      checks everything in seconds
#   python run_all.py my_study.yml --data DIR
# docs/own-data.md walks through it, and docs/parameters.md lists every setting.
title: My data
seeds: [0, 1, 2]  # the fewest that give a verdict; small gains need eight or more
threads: 1        # per run, so that several run at once; remove this line for large models

# For sounds, delete this section and uncomment the one below.
image:
  data:
    layout: table
    folder: my_data          # under --data; the photos may be in folders inside it
    captions: captions.csv   # in that folder: a file-name column, caption columns, and perhaps a split column
    redistribute: true       # false keeps your photos and captions out of the report and the published notebooks
  train: {epochs: 10, schedule: one_cycle, lr: 1.5e-3, scst_epochs: 2, scst_lr: 5e-5, min_count: 2, forbid_unknown: true}
  models:  # sized for a few thousand photos on a CPU; remove these two lines for the paper's size
    m2: {width: 128, heads: 4, encoder_layers: 3, decoder_layers: 1, memory_slots: 16}
  arms:
    none:
    bert: {augment: {method: bert, d: 2, p: 0.1}}
    synonym: {augment: {method: synonym, d: 2, p: 0.1}}
    repeated: {augment: {method: repeat, d: 2}}  # as many updates as bert, without new words
  # sweep: {train.train_fraction: [0.25, 1]}  # does the gain grow when data is scarce?
  claims:  # each gets a verdict; write them down before you see any scores (docs/statistics.md)
    1: {says: BERT augmentation beats none, arm: bert, over: none}
    2: {says: BERT augmentation beats repeating the captions unchanged, arm: bert, over: repeated}
    3: {says: BERT augmentation beats synonyms, arm: bert, over: synonym}

# audio:
#   data:
#     layout: table
#     folder: my_data
#     captions: captions.csv
#   features:
#     weights: official  # PANNs CNN10, downloaded once; without this line, CNN10 is pre-trained on your sounds
#     frozen: true       # false fine-tunes it, as the paper does, which wants a GPU
#     seconds: 10        # longer clips are cut
#   train: {epochs: 15, schedule: one_cycle, lr: 1e-3, batch_items: 16}
#   arms:
#     bert_tiny:
#     bert_tiny_random: {pretrained: false}
#     bert_tiny_augmented: {augment: {method: bert}}
#     bert_tiny_repeated: {augment: {method: repeat}}
#   claims:
#     1: {says: A pre-trained decoder beats a random one, arm: bert_tiny, over: bert_tiny_random}
#     2: {says: Augmented captions beat repeated ones, arm: bert_tiny_augmented, over: bert_tiny_repeated}
