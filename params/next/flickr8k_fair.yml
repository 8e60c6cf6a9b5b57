# What are BERT's words and BERT's weights worth on photos, from 500 human captions to all 30,000?
#   python run_all.py params/next/flickr8k_fair.yml --data DIR --out results/next --only tune --fill-in --accept-code-change
# Its search is under way, and no run has been tested. docs/studies.md has the plan.
title: BERT on Flickr8k, from 500 human captions to all of them
note: >-
  These are small models without self-critical training, so another result than the paper's does not refute it. These test
  photos have been scored before, by an earlier study of this name, by flickr8k and by flickr8k_best. The claims and their
  margins were fixed before any test score of this study. The number of seeds is provisional until the search has ended.
seeds: [0, 1, 2, 3, 4, 5, 6, 7]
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
    m2: {width: 128, heads: 4, encoder_layers: 2, decoder_layers: 1, memory_slots: 16, positions: random}
    bert_tiny: {train: {trim_pieces: true}}
  augment: {model: bert-base-uncased, int8: true, fresh: true}
  train:
    schedule: averaged
    scst_epochs: 0
    batch_items: 64
    weight_decay: 0.3  # no words are hidden, or the baseline would be the random words under another name
    decoupled_decay: true
    feature_noise: 0.7
    min_count: 5
    max_words: 24
    max_length: 25
    beams: [3]
    decode: consensus
    consensus_samples: 16
    consensus_draws: 4
    consensus_beams: false
  evaluate: {metrics: [BLEU-4, ROUGE-L, CIDEr, SBERT], both_decodings: true}
  tune: {train.lr: [6e-4, 1.5e-3, 4e-3], model.dropout: [0.1, 0.3], augment.p: [0.1, 0.3]}
  sweep:  # each point has its own cap on the updates
    - {train.keep_items: 500, train.keep_captions: 1, tune: {train.updates: 1000}, tuned_at: &middle {train.keep_items: 2000}}
    - {train.keep_items: 2000, train.keep_captions: 1, tune: {train.updates: 2400}}
    - {train.keep_items: null, train.keep_captions: 1, tune: {train.updates: 5000}}
    - train.keep_items: null
      train.keep_captions: null
      tune: {train.updates: 6000}
      tuned_at: {train.keep_items: null, train.keep_captions: 1}
  arms:
    none:
    bert: {augment: {method: bert}}
    random_words: {augment: {method: random}}
    pretrained: {model: bert_tiny, tune: &lower {train.lr: [3e-4, 6e-4, 1.5e-3]}}  # both starts did badly at 4e-3
    random: {model: bert_tiny, pretrained: false, tune: *lower}
    lookup: {model: neighbours}
    synonyms: {augment: {method: synonym}, at: *middle}
    paraphrases: {augment: {method: function, function: "paraphrase.py:copies", fresh: false}, at: *middle}
    plain:
      label: M2, unregularised; No augmentation
      train: &plain {weight_decay: 0, decoupled_decay: false, feature_noise: 0}
      tune: &authors {model.dropout: 0.1}
      at: *middle
    plain_bert: {label: "M2, unregularised; BERT", augment: {method: bert}, train: *plain, tune: *authors, at: *middle}
    embeddings: {model: bert_tiny, pretrained: embeddings, tune: *lower, at: *middle}
    layers: {model: bert_tiny, pretrained: layers, tune: *lower, at: *middle}
  claims:
    1: {says: BERT augmentation beats no augmentation, arm: bert, over: none, margin: 1.5, paper: {difference: 2.7, baseline: 126.1}}
    2: {says: BERT's words beat random words, arm: bert, over: random_words, margin: 1.5}
    3: {says: Pre-trained BERT_tiny beats a random one, arm: pretrained, over: random, margin: 1.5}
    4: {says: Random words beat no augmentation, arm: random_words, over: none, primary: false}
    5: {says: BERT's words beat synonyms, arm: bert, over: synonyms, primary: false}
    6: {says: Paraphrases beat no augmentation, arm: paraphrases, over: none, primary: false}
    7: {says: BERT augmentation helps an unregularised M2, arm: plain_bert, over: plain, primary: false}
    8: {says: BERT's embeddings alone beat its layers alone, arm: embeddings, over: layers, primary: false}
    9: {says: M2 beats a lookup, arm: none, over: lookup, primary: false}
    10: {says: Pre-trained BERT_tiny beats a lookup, arm: pretrained, over: lookup, primary: false}
    11: {says: A random BERT_tiny beats a lookup, arm: random, over: lookup, primary: false}
