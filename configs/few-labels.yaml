# For a few hundred labelled sentences or fewer, with any encoder. See docs/few-labels.md.
encoder: {add_case: true, freeze_embeddings: true}
data: {dev_fraction: 0}
augment: {mentions: 0.3}
# A tagger that has memorised its few sentences is overconfident, so its less confident entities are mostly wrong.
tagging: {threshold: 0.6}
train: {auto: false, steps: 400, batch_size: 4, head_lr: 2e-3}
