# Atliha and Šešok 2020 at its own settings: Tables 1 and 2, Figures 1 to 5. Needs a GPU; never run in full by us.
#   python run_all.py paper_image --data DIR --download
# Each model keeps its authors' optimiser (lib/bertcap/presets.py). The epochs and the beam are the paper's.
title: Text augmentation using BERT for image captioning, reproduced

image:
  data: {layout: coco, folder: coco}
  # The bottom-up features if they are in the folder; or else 50 vectors of the same width from ResNet-50.
  features: {regions: auto, backbone: microsoft/resnet-50, pixels: 448, grid: 7}
  train: {epochs: 12, scst_epochs: 7, patience: null, beams: [5]}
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
