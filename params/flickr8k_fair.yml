# When do BERT's words and a pre-trained decoder help on photos, if every variant gets its own best schedule?
#   python run_all.py flickr8k_fair --data DIR --out mine      DIR/flickr8k holds the publisher's files (docs/data.md)
# docs/studies.md says how the settings and the number of seeds were chosen.
title: BERT on Flickr8k, with a search for every variant
note: >-
  These are small models without self-critical training, so another result than the paper's does not refute it. The
  claims were fixed after the test scores of flickr8k, flickr8k_m2 and flickr8k_best were known. Checks made afterwards
  limit what it shows. M2 knew so few words that 47% to 66% of DistilBERT's replacements reached it as the unknown
  token, against 12% to 22% of the random words, so that comparison says nothing about BERT's words. The variant
  with a second human caption also had a larger vocabulary.
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]
tune_seeds: [100, 101]
threads: 1
cpu_precision: bf16

image:
  data:
    layout: flickr8k
    folder: flickr8k
    redistribute: false
    note: The recorded runs used a copy whose photos were squashed to 224 × 224 beforehand.
  features: {backbone: google/siglip-base-patch16-224, pixels: 224, grid: 3, standardise: true}
  models:
    m2: {width: 128, heads: 4, encoder_layers: 2, decoder_layers: 1, memory_slots: 16, positions: random, dropout: 0.1, train: {max_words: 16, max_regions: 50}}
    bert_tiny: {dropout: 0.1, train: {max_words: 24, max_length: 25, trim_pieces: true}}
  augment: {model: distilbert-base-uncased, int8: true, fresh: true, p: 0.15}
  train:
    schedule: one_cycle
    lr: 1.5e-3
    batch_items: 32
    validations: 1
    scst_epochs: 0
    vocabulary: human
    forbid_unknown: true
    beams: [3]
    decode: consensus
    consensus_samples: 16
  evaluate: {metrics: [BLEU-4, ROUGE-L, CIDEr], both_decodings: true}
  sweep:
    - {train.keep_items: 500, train.keep_captions: 1, tune: {train.updates: [120, 190, 300, 480, 750, 1200]}}
    - {train.keep_items: 2000, train.keep_captions: 1, tune: {train.updates: [300, 480, 750, 1200, 1900]}}
  arms:
    none:
    bert: {augment: {method: bert}}
    random_words: {augment: {method: random}}
    synonyms: {augment: {method: synonym}, at: {train.keep_items: 2000}}
    second_caption: {train: {keep_captions: 2}, at: {train.keep_items: 2000}}
    pretrained:
      model: bert_tiny
      train: {lr: 4e-4}
      seeds: &more [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23]
    random: {model: bert_tiny, pretrained: false, seeds: *more}
  claims:
    1: {says: BERT augmentation beats no augmentation, arm: bert, over: none, margin: 1.5, paper: {difference: 2.7, baseline: 126.1}}
    2: {says: BERT's words beat random words, arm: bert, over: random_words, margin: 1.5}
    3: {says: Pre-trained BERT_tiny beats a random one, arm: pretrained, over: random, margin: 1.5}
    4: {says: BERT's words beat synonyms, arm: bert, over: synonyms, primary: false}
    5: {says: Random words beat no augmentation, arm: random_words, over: none, primary: false}
    6: {says: A second human caption beats no augmentation, arm: second_caption, over: none, primary: false}
