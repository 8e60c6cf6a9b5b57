# Is distilgpt2 a better decoder than BERT_tiny? docs/your-idea.md explains this file, and gives its result.
#   python run_all.py distilgpt2 --data DIR --download
baselines: results/audiocaps_labels
note: distilgpt2 costs far more than BERT_tiny, so it has three seeds, a short training in smaller batches, and no search.
cpu_precision: bf16
audio:
  models:
    distilgpt2: {architecture: "distilgpt2.py:Decoder", checkpoint: distilbert/distilgpt2}
  arms:
    gpt:
      model: distilgpt2
      train: {batch_items: 32, validations: 3}
      tune: {train.lr: 2e-4, model.dropout: 0.1, train.updates: 250}
      seeds: [0, 1, 2]
      at: {train.keep_items: 2000}
  claims:
    1: {says: distilgpt2 beats BERT_tiny, arm: gpt, over: pretrained, margin: 2.5}
