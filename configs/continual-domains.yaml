# News, then biomedical abstracts, then queries about films. A stage's text hardly mentions the types of the earlier ones.
continual:
  stages:
    - {name: news, path: conll2003/train.txt, sample: 2000}
    - {name: abstracts, path: bc5cdr/train.tsv, sample: 2000}
    - {name: queries, path: mit_movie/train.txt, sample: 2000}
train: {epochs: 2, batch_size: 16, lr: 2e-4}
