# Nested entities in LitBank's novels, with the span head on a small encoder.
encoder: {name: sentence-transformers/all-MiniLM-L6-v2}
data: {train: litbank}
tagging: {head: spans}
train: {auto: false, epochs: 4, lr: 2e-4}
