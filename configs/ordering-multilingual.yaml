# The recipe of ordering.yaml with a multilingual encoder of the same depth and width, and the matcher. The two runs make a good ensemble.
task: ordering
encoder: {name: ibm-granite/granite-embedding-107m-multilingual, max_length: 128}
data: {train: notebooks}
ordering: {cached: true, cache: runs/cell-vectors, layers: 2, dropout: 0.2, matcher: true, reviser: true, size_power: 0.5}
train: {epochs: 2, batch_size: 8, lr: 3e-4}
