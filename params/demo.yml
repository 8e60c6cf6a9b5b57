# Every table and figure of both papers in miniature, on generated pictures and sounds.
#   python run_all.py demo         4 to 12 minutes on 2 cores
title: Both papers in miniature
note: >-
  The pictures, sounds and captions are generated, the models are small, and there is one seed. This shows that
  every method works and what its output looks like. It is no evidence for or against either paper. Copies double
  the updates, which alone helps models that train so briefly, so compare them with Repeated. To save time,
  only the sounds' captions are scored with SPICE.
threads: 1
teaching: true  # results/demo/notebooks/ then holds the worked examples too

image:
  data: {layout: scenes, items: [200, 30, 40]}
  features: {backbone: microsoft/resnet-50, pixels: 128, grid: 2}  # it tells colours apart better than DINOv2
  augment: {model: distilbert-base-uncased}  # half the cost of bert-base-uncased
  train: {epochs: 8, schedule: one_cycle, lr: 5e-3, scst_epochs: 1, scst_lr: 2e-4, beams: [3],
    vocabulary: all, copies_add_updates: true}  # the paper's recipe
  evaluate: {metrics: [BLEU-1, BLEU-2, BLEU-3, BLEU-4, METEOR, ROUGE-L, CIDEr]}  # SPICE takes 10 s to start, each run
  models:
    m2: {width: 64, heads: 4, encoder_layers: 2, decoder_layers: 1, memory_slots: 8}
    aoanet: {width: 64, heads: 4, encoder_layers: 1, dropout: 0.1}
    xlan: {width: 64, heads: 4, encoder_layers: 1, dropout: 0.1, train: {lr: 4e-3, batch_items: 10, scst_batch_items: 10}}
    bert_tiny:
      dropout: 0.1
      train: {scst_epochs: 0, lr: 2e-3, batch_items: 5, max_length: 24, beams: [1], trim_pieces: true}
  arms:
    none:
    bert: {augment: {method: bert, d: 2, p: 0.1}}
    bert_p3: {augment: {method: bert, d: 2, p: 0.3}}
    bert_p5: {augment: {method: bert, d: 2, p: 0.5}}
    bert_d3: {augment: {method: bert, d: 3, p: 0.1}}
    synonym: {augment: {method: synonym, d: 2, p: 0.1}}
    repeated: {augment: {method: repeat, d: 2}}
    nlpaug: {augment: {method: bert, engine: nlpaug}}
    aoanet_none: {model: aoanet}
    aoanet_bert: {model: aoanet, augment: {method: bert}}
    xlan_none: {model: xlan}
    xlan_bert: {model: xlan, augment: {method: bert}}
    bert_decoder: {model: bert_tiny}
  claims:
    1: {says: BERT augmentation beats no augmentation, arm: bert, over: none}
    2: {says: BERT augmentation beats repeating the captions unchanged, arm: bert, over: repeated}
    3: {says: BERT augmentation beats synonyms, arm: bert, over: synonym}
    4a: {says: p = 0.1 beats p = 0.3, arm: bert, over: bert_p3}
    4b: {says: p = 0.1 beats p = 0.5, arm: bert, over: bert_p5}
    5: {says: d = 3 adds less than one point over d = 2, arm: bert_d3, over: bert, less_than: 1}
    6a: {says: BERT augmentation helps AoANet, arm: aoanet_bert, over: aoanet_none}
    6b: {says: BERT augmentation helps X-LAN, arm: xlan_bert, over: xlan_none}
    7a: {says: Augmentation speeds up training per epoch, arm: bert, over: none, measure: validation_by_epoch}
    # The learning rate follows each run's own length, so only `repeated` has the same rate at the same update.
    7b: {says: Augmentation speeds up training per update, arm: bert, over: repeated, measure: validation_by_updates}

audio:
  data: {layout: soundscapes, items: [400, 30, 20], seconds: 3}
  features: {channels: 8, frozen: true, tagging_epochs: 6}
  models:
    bert_tiny: {dropout: 0.1}
  augment: {model: distilbert-base-uncased}
  train: {epochs: 8, schedule: one_cycle, lr: 1.5e-3, batch_items: 8, max_length: 24, beams: [1, 3], trim_pieces: true}
  arms:
    bert_tiny:
    bert_tiny_random: {pretrained: false}
    bert_tiny_augmented: {augment: {method: bert}}
  claims:
    8: {says: A pre-trained decoder for sounds beats a random one, arm: bert_tiny, over: bert_tiny_random}
    10: {says: Augmented captions help with sounds too, arm: bert_tiny_augmented, over: bert_tiny}
