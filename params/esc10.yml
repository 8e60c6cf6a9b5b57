# The audio paper on real recordings, composed into clips whose captions come from templates.
#   python run_all.py esc10 --data DIR --download --out mine      fetches ESC-50 into DIR/esc10
title: Pre-trained decoders on ESC-10 soundscapes
note: >-
  There are only ten kinds of sound, and all test clips are mixed from the same 80 recordings. BERT_tiny trains for eight
  epochs, after which it stops improving. The large decoders get only three, so they are at a disadvantage wherever
  they are compared with the small ones. Pre-trained RoBERTa_base needed one change that the paper does not mention, an
  offset in its new layer norms. Without it, it did not learn in three epochs.
seeds: [0, 1, 2]
threads: 1
cpu_precision: bf16

audio:
  data:
    layout: soundscapes
    folder: esc10
    items: [1500, 100, 300]
    seconds: 6
    redistribute: false
    note: The recorded runs used a copy of ESC-10 that was re-encoded as mono Ogg Vorbis.
  features: {channels: 16, frozen: true, tagging_epochs: 12, seconds: 10}
  train: {schedule: one_cycle, batch_items: 8, max_words: 49, max_length: 26, beams: [1], vocabulary: all, copies_add_updates: true}
  models:  # docs/studies.md says how these were chosen
    bert_tiny: {dropout: 0.1, train: {epochs: 8, lr: 1.5e-3}}
    bert_mini: {dropout: 0.1, train: {epochs: 6, lr: 7e-4}}
    bert_medium: {dropout: 0.1, train: {epochs: 4, lr: 2.5e-4}}
    bert_base: &large {dropout: 0.1, train: {epochs: 3, lr: 1e-4}}
    roberta_base: {<<: *large, keep_offset: true}  # without it, pre-trained RoBERTa does not learn in three epochs
  arms:
    bert_tiny:
    bert_mini: {model: bert_mini, optional: true}
    bert_medium: {model: bert_medium, optional: true}
    bert_base: {model: bert_base}
    roberta_base: {model: roberta_base}
    bert_tiny_random: {pretrained: false}
    bert_mini_random: {model: bert_mini, pretrained: false}
    bert_medium_random: {model: bert_medium, pretrained: false}
    bert_base_random: {model: bert_base, pretrained: false}
    roberta_base_random: {model: roberta_base, pretrained: false}
    bert_tiny_augmented: {augment: {method: bert}}
    bert_tiny_repeated: {augment: {method: repeat}}
    bert_tiny_short: {label: "BERT_tiny, three epochs", train: {epochs: 3}}  # as many updates as the large decoders
    bert_tiny_shuffled: {train: {shuffle_inputs: true}, seeds: [0]}  # hears another clip: what the text alone gives
  claims:
    8a: {says: Pre-trained BERT_tiny beats a random one, arm: bert_tiny, over: bert_tiny_random, paper: {difference: 0.9, baseline: 62.2, error: 2.5}}
    8b: {says: Pre-trained BERT_mini beats a random one, arm: bert_mini, over: bert_mini_random, paper: {difference: 1.4, baseline: 65.3, error: 1.5}}
    8c: {says: Pre-trained BERT_medium beats a random one, arm: bert_medium, over: bert_medium_random, paper: {difference: 0.0, baseline: 65.4, error: 2.5}}
    8d: {says: Pre-trained BERT_base beats a random one, arm: bert_base, over: bert_base_random, paper: {difference: 2.4, baseline: 61.0, error: 2.8}}
    8e: {says: Pre-trained RoBERTa_base beats a random one, arm: roberta_base, over: roberta_base_random, paper: {difference: 1.7, baseline: 62.0, error: 3.4}}
    9a: {says: BERT_tiny beats BERT_base, arm: bert_tiny, over: bert_base, paper: {difference: -0.3, baseline: 63.4, error: 2.7}}
    9b: {says: BERT_tiny beats RoBERTa_base, arm: bert_tiny, over: roberta_base, paper: {difference: -0.6, baseline: 63.7, error: 3.3}}
    9c:
      says: BERT_mini and BERT_medium beat the two large decoders
      arm: [bert_mini, bert_medium]
      over: [bert_base, roberta_base]
      paper: {difference: 2.5, baseline: 63.6, error: 1.7}
    9d:
      says: From a random start, the three compact decoders beat the two large ones
      arm: [bert_tiny_random, bert_mini_random, bert_medium_random]
      over: [bert_base_random, roberta_base_random]
      paper: {difference: 2.8, baseline: 61.5, error: 1.4}
    9e: {says: "After three epochs each, BERT_tiny beats the two large decoders", arm: bert_tiny_short, over: [bert_base, roberta_base]}
    10a: {says: Augmented captions beat the plain ones, arm: bert_tiny_augmented, over: bert_tiny}
    10b: {says: Augmented captions beat repeated ones, arm: bert_tiny_augmented, over: bert_tiny_repeated}
