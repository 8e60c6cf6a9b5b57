# Does the focal loss give better captions? docs/your-idea.md explains this file, and gives its result.
#   python run_all.py focal_loss --data DIR --download
baselines: results/audiocaps_labels
seeds: [0, 1, 2, 3, 4, 5, 6, 7]  # fewer than the baselines have, which is quicker and less precise
audio:
  arms:
    focal: {train: {loss: "focal_loss.py:loss"}, at: {train.keep_items: 2000}}
  claims:
    1: {says: The focal loss beats cross-entropy, arm: focal, over: pretrained, margin: 2.5}
