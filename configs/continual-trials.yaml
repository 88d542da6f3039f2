# Eligibility criteria of clinical trials: G1, then G2, then G3, with the same four types in each.
continual:
  # Each trial, and each repeated text, stays on one side of the 80/20 split, across all three files.
  stages: {path: clinical_trials, group: ID, skip_bad_rows: true}
  replay: 100
data: {test_fraction: 0.2}
train: {epochs: 1, batch_size: 16, lr: 2e-4}
