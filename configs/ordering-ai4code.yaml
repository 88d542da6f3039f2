# The original system for Kaggle's AI4Code: two base-size encoders and six pairs of decoders, end to end. It needs a GPU.
# ai4code/ holds train/, train_orders.csv and train_ancestors.csv. Train each fold, and ensemble them.
task: ordering
encoder: {name: microsoft/codebert-base, max_length: 128}
data: {train: ai4code}
ordering:
  markdown_encoder: sentence-transformers/paraphrase-multilingual-mpnet-base-v2
  cached: false
  layers: 6
  max_weight: 0.02
  sum_weight: 0
  folds: 5
  fold: 0
# The token limit, the number of folds and these values are our own choices, and are untried at this size.
train: {epochs: 3, batch_size: 8, accumulation: 8, lr: 3e-5, clip: 1.0, eval_every: 5000}
