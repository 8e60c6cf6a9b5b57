# Does it help to drop words from the training captions? docs/your-idea.md explains this file, and gives its result.
#   python run_all.py drop_words --data DIR --download
baselines: results/audiocaps_labels
seeds: [0, 1, 2, 3, 4, 5, 6, 7]  # fewer than the baselines have, which is quicker and less precise
audio:
  arms:
    dropped: {augment: {method: function, function: "drop_words.py:copies"}, at: {train.keep_items: 2000}}
  claims:
    1: {says: Dropping words beats no augmentation, arm: dropped, over: pretrained, margin: 2.5}
