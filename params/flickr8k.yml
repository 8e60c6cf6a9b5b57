# The image paper on real photos, with models that two cores can train.
#   python run_all.py flickr8k --data DIR --out mine      DIR/flickr8k holds the publisher's files (docs/data.md)
title: BERT augmentation on Flickr8k
note: >-
  These are small models on 6,000 photos. The paper's models are over twenty times as large and learn from 113,287
  photos, so another result here does not refute it. The length of training was chosen without augmentation. As in the
  paper, copies then double the number of updates, and our M2 begins to memorise its captions when it trains for so
  long. That counts against the augmented variants: unchanged copies lose more than BERT's do, so the loss says little
  about BERT's words. Where a table below rules out the paper's gain, it does so for this recipe on these models.
  For AoANet and X-LAN we did not run the control with unchanged copies, so their small gains may come from the extra
  updates alone. AoANet uses M2's self-critical baseline, because its own lowered the validation score here. SPICE was
  computed afterwards, for three seeds of each row of the paper's tables.
seeds: [0, 1, 2]
threads: 1
cpu_precision: bf16

image:
  data:
    layout: flickr8k
    folder: flickr8k
    redistribute: false
    note: The recorded runs used a copy whose photos were squashed to 224 × 224 beforehand.
  features: {backbone: google/siglip-base-patch16-224, pixels: 224, grid: 3}
  train: {epochs: 8, patience: null, schedule: one_cycle, batch_items: 10, scst_epochs: 1, scst_lr: 5e-5, beams: [3], forbid_unknown: true, max_words: 16,
    vocabulary: all, copies_add_updates: true}  # the paper's recipe
  evaluate: {metrics: [BLEU-4, METEOR, ROUGE-L, CIDEr]}
  models:  # docs/studies.md says how these were chosen
    m2: {width: 128, heads: 4, encoder_layers: 2, decoder_layers: 1, memory_slots: 16, positions: random, dropout: 0.05, train: {lr: 1.5e-3, max_regions: 50}}
    aoanet:
      width: 128
      heads: 4
      encoder_layers: 1
      dropout: 0.1
      train: {lr: 4e-3, label_smoothing: 0.1, scst_baseline: beam_mean, scst_keep_moments: false}
    xlan: {width: 128, heads: 4, encoder_layers: 1, dropout: 0.1, train: {lr: 4e-3, scst_batch_items: 10}}
    bert_tiny: {dropout: 0.1, train: {lr: 1.5e-3, scst_epochs: 0, max_words: 24, max_length: 25, trim_pieces: true}}
  arms:
    none: {seeds: &eight [0, 1, 2, 3, 4, 5, 6, 7]}  # three seeds cannot resolve the paper's 2.7 points
    bert: {augment: {method: bert, d: 2, p: 0.1}, seeds: *eight}
    bert_p3: {augment: {method: bert, d: 2, p: 0.3}}
    bert_p5: {augment: {method: bert, d: 2, p: 0.5}}
    bert_d3: {augment: {method: bert, d: 3, p: 0.1}}
    synonym: {augment: {method: synonym, d: 2, p: 0.1}}
    repeated: {augment: {method: repeat, d: 2}, seeds: *eight}
    aoanet_none: {model: aoanet}
    aoanet_bert: {model: aoanet, augment: {method: bert}}
    xlan_none: {model: xlan}
    xlan_bert: {model: xlan, augment: {method: bert}}
    bert_decoder: {model: bert_tiny}
    bert_decoder_random: {model: bert_tiny, pretrained: false}
  claims:
    1: {says: BERT augmentation beats no augmentation, arm: bert, over: none, paper: {difference: 2.7, baseline: 126.1}}
    2: {says: BERT augmentation beats repeating the captions unchanged, arm: bert, over: repeated}
    3: {says: BERT augmentation beats synonyms, arm: bert, over: synonym, paper: {difference: 1.4, baseline: 127.4}}
    4a: {says: p = 0.1 beats p = 0.3, arm: bert, over: bert_p3, paper: {difference: 3.4, baseline: 125.4}}
    4b: {says: p = 0.1 beats p = 0.5, arm: bert, over: bert_p5, paper: {difference: 2.3, baseline: 126.5}}
    5: {says: d = 3 adds less than one point over d = 2, arm: bert_d3, over: bert, less_than: 1, paper: {difference: -1.6, baseline: 128.8}}
    6a: {says: BERT augmentation helps AoANet, arm: aoanet_bert, over: aoanet_none, paper: {difference: 2.5, baseline: 125.9}}
    6b: {says: BERT augmentation helps X-LAN, arm: xlan_bert, over: xlan_none, paper: {difference: 2.5, baseline: 126.1}}
    7a: {says: Augmentation speeds up training per epoch, arm: bert, over: none, measure: validation_by_epoch}
    # The learning rate follows each run's own length, so only `repeated` has the same rate at the same update.
    7b: {says: Augmentation speeds up training per update, arm: bert, over: repeated, measure: validation_by_updates}
    8: {says: A pre-trained BERT_tiny decoder beats a random one, arm: bert_decoder, over: bert_decoder_random}
