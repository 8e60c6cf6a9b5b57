# Liu et al. 2022 at its own settings: Tables I to IV. Needs a GPU; never run in full by us.
#   python run_all.py paper_audio --data DIR --download      fetches the captions; docs/data.md covers the audio
# The optimiser, the 30 epochs and the 50-token limit are the BERT decoder's defaults (lib/bertcap/presets.py).
title: Leveraging pre-trained BERT for audio captioning, reproduced
seeds: [0, 1, 2]

audio:
  data: {layout: audiocaps, folder: audiocaps}
  features: {weights: official, seconds: 10, pad: true}
  train: {select_on: SPIDEr, beams: [1, 2, 3, 4, 5]}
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
