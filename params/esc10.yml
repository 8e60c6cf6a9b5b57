# The audio paper on real recordings, composed into clips whose captions come from templates.
#   python run_all.py esc10 --data DIR --download      fetches ESC-50 into DIR/esc10
title: Pre-trained decoders on ESC-10 soundscapes
note: Ten classes of sound and composed captions say little about AudioCaps.
seeds: [0, 1, 2]
threads: 1

audio:
  data: {layout: soundscapes, folder: esc10, items: [1500, 150, 300], seconds: 6}
  features: {channels: 16, frozen: true, tagging_epochs: 12}
  train: {epochs: 8, warmup_epochs: 2, decay_every: 5, batch_items: 16, max_length: 30}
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
    bert_tiny_shuffled: {train: {shuffle_inputs: true}}  # hears another clip: what the text alone gives
