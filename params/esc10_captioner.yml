# The small captioner for ten kinds of sound that ships with bertcap, as esc10-sounds.
#   python run_all.py esc10_captioner --data DIR --download --out mine
title: The captioner for ESC-10's sounds that ships with bertcap
note: It is the esc10 study's BERT_tiny, with the same CNN10, and with only the word pieces that its captions use.
threads: 1
cpu_precision: bf16

audio:
  data:
    layout: soundscapes
    folder: esc10
    items: [1500, 100, 300]
    seconds: 6
    redistribute: false
    note: The recorded run used a copy of ESC-10 that was re-encoded as mono Ogg Vorbis.
  features: {trunk: esc10-sounds, channels: 16, frozen: true, seconds: 10}
  models:
    bert_tiny: {dropout: 0.1}
  train: {epochs: 8, lr: 1.5e-3, schedule: one_cycle, batch_items: 8, max_words: 49, max_length: 26, beams: [1], trim_pieces: true,
    vocabulary: all, copies_add_updates: true}
  evaluate: {metrics: [BLEU-4, ROUGE-L, CIDEr]}
  arms:
    bert_tiny:
