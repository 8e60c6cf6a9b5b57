# Liu et al. 2022 at its own settings: Tables I to IV. Needs a GPU; never run in full by us.
#   python run_all.py paper_audio --data DIR --download      fetches the captions; docs/data.md covers the audio
# The optimiser, the 30 epochs and the 50-token limit are the BERT decoder's defaults (lib/bertcap/config/models.py).
title: Leveraging pre-trained BERT for audio captioning, reproduced
seeds: [0, 1, 2]
device: cuda

audio:
  data: {layout: audiocaps, folder: audiocaps, redistribute: false}
  features: {weights: official, seconds: 10, pad: true}
  train: {select_on: SPIDEr, beams: [1, 2, 3, 4, 5], max_words: 49, vocabulary: all}  # word pieces; with the end token, the paper's 50
  models:
    roberta_base: {keep_offset: false}  # the paper does not mention it (docs/papers.md)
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
