# Step two of the fastest student: the run of student-fast.yaml goes on to learn CoNLL-2003's own labels alone.
encoder: {name: runs/student-fast, freeze_embeddings: true}
tagging: {head: crf}
augment: {mentions: 0.2}
data: {train: conll2003}
train: {auto: false, epochs: 3, batch_size: 32, lr: 6e-4, head_lr: 5e-3, eval_every: 1317}
