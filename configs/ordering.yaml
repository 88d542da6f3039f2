# Notebook cell ordering on a CPU: a small encoder makes each cell's vector once, and only the decoders are trained.
# notebooks/ holds train/, dev/ and test/, each with a folder for each repository; see docs/ordering.md.
task: ordering
encoder: {max_length: 128}
data: {train: notebooks}
ordering: {cached: true, cache: runs/cell-vectors, layers: 2, dropout: 0.2, reviser: true, size_power: 0.5}
train: {epochs: 2, batch_size: 8, lr: 3e-4}
