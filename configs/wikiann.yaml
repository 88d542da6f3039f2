# WikiANN. For another language: --set data.language=de, with an encoder that knows it.
encoder: {name: google-bert/bert-base-uncased}
data: {train: wikiann, language: en}
train: {auto: false, epochs: 3, batch_size: 32, lr: 5e-5}
