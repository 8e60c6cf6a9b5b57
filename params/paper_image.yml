# Atliha and Šešok 2020 at its own settings: Tables 1 and 2, Figures 1 to 5. Needs a GPU; never run in full by us.
#   python run_all.py paper_image --data DIR --download
# Each model keeps its authors' optimiser (lib/bertcap/config/models.py). The epochs and the beam are the paper's.
title: Text augmentation using BERT for image captioning, reproduced
seeds: [0]  # as in the paper; verdicts on the claims need three or more, which weekend_image has
device: cuda

image:
  data: {layout: coco, folder: coco, redistribute: false}
  # The bottom-up features if they are in the folder; or else 50 vectors of the same width from ResNet-50.
  features: {regions: auto, backbone: microsoft/resnet-50, pixels: 448, grid: 7}
  train:
    epochs: 12
    scst_epochs: 7
    patience: null
    beams: [5]
    max_words: 16             # the paper cuts its captions,
    vocabulary: all           # counts the words of each variant's own copies,
    copies_add_updates: true  # and shows all copies in every epoch
  models:
    m2: {train: {max_regions: 50}}
  arms:
    none:
    bert: {augment: {method: bert, d: 2, p: 0.1}}
    bert_p3: {augment: {method: bert, d: 2, p: 0.3}}
    bert_p5: {augment: {method: bert, d: 2, p: 0.5}}
    bert_d3: {augment: {method: bert, d: 3, p: 0.1}}
    synonym: {augment: {method: synonym, d: 2, p: 0.1}}
    aoanet_none: {model: aoanet}
    aoanet_bert: {model: aoanet, augment: {method: bert}}
    xlan_none: {model: xlan}
    xlan_bert: {model: xlan, augment: {method: bert}}
    # Not in the paper: the control for twice the updates, and the authors' library itself.
    repeated: {augment: {method: repeat, d: 2}}
    nlpaug: {augment: {method: bert, engine: nlpaug}}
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
    7b: {says: Augmentation speeds up training per update, arm: bert, over: none, measure: validation_by_updates}
